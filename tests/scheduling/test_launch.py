"""A study that is run from Python, and what the terminal then says of it."""

import json
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

from neighborprobe import api
from neighborprobe.errors import InputError
from neighborprobe.scheduling import launch
from neighborprobe.scheduling.install import ensure_tools
from neighborprobe.storage.files import ROOT
from pseudo_terminal import OnTerminal
from quick_conda import path_with_quick_conda
from study import write_vectors

CONFIG = {"tasks": ["subject_number"], "encoders": ["bert"]}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stand_in(monkeypatch):
    """Puts a few lines of shell in Snakemake's place."""

    def use(script):
        def command(tools, snakefile, arguments, status_line):
            return ["sh", "-c", script, "snakemake", *arguments], dict(os.environ)

        monkeypatch.setattr(launch, "snakemake_command", command)

    return use


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("snakemake"), reason="needs Snakemake and conda: run ./test")
def test_a_study_from_a_notebook_and_again_on_a_terminal(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NEIGHBORPROBE_TOOLS", str(Path(shutil.which("snakemake")).parents[2]))
    # Only the runs on a terminal have the real conda.
    monkeypatch.setattr(launch, "ensure_tools", lambda tools: ensure_tools(tools) | {"PATH": path_with_quick_conda()})
    # The last word gives the label away.
    for split, nouns in (("train", ["lawyer", "judge", "doctor"]), ("test", ["nurse", "pilot"])):
        rows = [f"The {n} met the king.,singular\nThe {n}s met the kings.,plural\n" for n in nouns * 20]
        Path(f"{split}.csv").write_text("".join(rows))
    config = {
        "tasks": ["leaky"],
        "datasets": {
            "leaky": {"train": "train.csv", "test": "test.csv", "target": "noun", "positions": {"noun": 1, "last": 4}}
            | {"real_text": False}
        },
        "encoders": ["mine"],
        "encoder_definitions": {"mine": write_vectors(tmp_path / "mine.txt")},
        "classifiers": ["linear"],
        "runs": 2,
        "device": "cpu",
        "outdir": "my results",
        "keep_probes": True,
    }
    out = api.run(config)
    shown = capsys.readouterr().out
    findings = json.loads((out / "findings.json").read_text())["findings"]
    ending = ["steps, ", f"- {findings[0]}", "WARNING: SANITY CHECK FAILED", "Report: my results/report"]
    assert sorted(ending, key=shown.index) == ending and "localrule" not in shown

    shutil.move(out / "embeddings", "aside")
    probe = api.load_probe(out, "leaky", position="noun")
    shutil.move("aside", out / "embeddings")
    vectors = api.embed(["A queen.", "Some queens."], {"noun": 1}, config["encoder_definitions"]["mine"])[0]["noun"]
    assert probe.predict(vectors).tolist() == ["singular", "plural"]
    assert (probe.direction("plural") * (vectors[1] - vectors[0])).argmax() == 0
    assert api.load_predictions(out, "leaky").correct.all()

    def on_terminal(*targets, **changes):
        Path("study.yaml").write_text(yaml.safe_dump(config | changes, sort_keys=False))
        run = OnTerminal([sys.executable, ROOT / "run", *targets, "--configfile", "study.yaml"], tmp_path)
        assert run.wait() == 0, run.screen
        return " ".join(run.screen.split())

    screen = on_terminal()
    assert all(words in screen for words in ["Nothing to be done", *ending[1:]])
    # The report is not that of this config.
    screen = on_terminal("my results/sentences/leaky.tsv", runs=3)
    assert "Findings" not in screen and screen.endswith("Results: my results")


def test_a_config_may_hold_a_notebooks_values_and_keeps_its_order(stand_in, capsys):
    stand_in('echo "$1 $2 $3"; cat "$4"')
    config = {"runs": np.int64(3), "outdir": Path("my/results"), "tasks": np.array(["verb_tense"])}
    config["encoder_definitions"] = {"bert": {"layers": range(2)}}
    assert api.run(config, ["--cores", 1]) == Path("my/results")
    arguments, settings = capsys.readouterr().out.split("\n", 1)
    assert arguments == "--cores 1 --configfile"
    assert list(json.loads(settings).values()) == [3, "my/results", ["verb_tense"], {"bert": {"layers": [0, 1]}}]
    Path("study.yaml").write_text("outdir: there")
    assert api.run("study.yaml", "-k -c1", quiet=True) == Path("there") and not capsys.readouterr().out


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        ({"tasks": ["verb_tens"]}, [], "Did you mean 'verb_tense'"),
        ({"tasks": {"verb_tense"}}, [], "a set cannot be a setting"),
        ("absent.yaml", [], "Cannot read the config absent.yaml"),
        (CONFIG, ["--config", "outdir=other"], "takes no --config"),
    ],
)
def test_a_mistake_is_raised_before_anything_starts(stand_in, tmp_path, config, arguments, message):
    stand_in("touch started")
    with pytest.raises(InputError, match=message):
        api.run(config, arguments)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            r"printf '\rProbing\r   \rWARNING: a\nERROR: b\n  c\n\rProbing\r  \rFailed after 0:05.\nLog: d\n'; exit 1",
            "b\n  c\nLog: d",
        ),
        ("echo 'snakemake: error: unrecognized arguments' >&2; exit 2", "snakemake: error: unrecognized arguments"),
        ("kill -9 $$", "The run was ended by SIGKILL. The same call goes on where it stopped."),
    ],
)
def test_a_failure_is_raised_with_its_cause(stand_in, script, message):
    stand_in(script)
    with pytest.raises(InputError) as raised:
        api.run(CONFIG, quiet=True)
    assert str(raised.value) == message


def test_an_interrupt_reaches_the_jobs_and_waits_for_them(stand_in):
    stand_in("""trap 'touch tidied; exit 1' INT; sh -c 'touch started; exec sleep 300'""")

    def interrupt():
        while not Path("started").exists():
            time.sleep(0.05)
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        api.run(CONFIG)
    signal.signal(signal.SIGINT, before)
    assert Path("tidied").exists()
