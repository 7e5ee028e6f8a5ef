"""Whether rows are matched pairs is seen from the data, and those that are not are judged by their gain."""

import json
from itertools import product

import pytest

from neighborprobe import api
from neighborprobe.analysis.task import as_task
from neighborprobe.config import load_config
from neighborprobe.report.preview import preview
from neighborprobe.scheduling.plan import Plan
from neighborprobe.stimuli.sources import task_sentences
from study import Study

NOUNS = {
    "animate": list(map("".join, product("bd", "aeiou", "kmp"))),
    "inanimate": list(map("".join, product("fg", "aeiou", "kmp"))),
}
OBJECTS = {"animate": ["dog", "cat", "owl"], "inanimate": ["mat", "rug", "box"]}
ROWS = [(label, n, noun, k) for label, nouns in NOUNS.items() for n, noun in enumerate(nouns) for k in range(3)]
# Each gives a row's sentence from its label, the number of its noun, that noun, and the number of the repetition.
DESIGNS = {
    "pairs": lambda label, n, noun, k: f"The {noun} saw o{n}x{k}.",
    "frames": lambda label, n, noun, k: f"The {noun} saw o{k}.",
    "pairs_with_a_slip": lambda label, n, noun, k: f"The {noun} saw o{n}x{k}{label * (n == k == 0)}.",
    "agreeing": lambda label, n, noun, k: f"The {noun} saw {OBJECTS[label][k]}.",
    "skewed_frames": lambda label, n, noun, k: f"The {noun} saw {label if k else 'inanimate' if n % 2 else 'animate'}.",
    "half_paired": lambda label, n, noun, k: f"The {noun} saw o{n}x{k}{label * (n % 2)}.",
    "free": lambda label, n, noun, k: f"The {noun} saw {noun[::-1]}{k}.",
}
MATCHED = ["pairs", "frames", "pairs_with_a_slip"]


def dataset(folder, design, **keys):
    path = folder / f"{design}.csv"
    path.write_text("".join(f"{DESIGNS[design](*row)},{row[0]}\n" for row in ROWS))
    return {"file": str(path), "positions": {"subject": 1, "object": 3}, "target": "subject"} | keys


def configured(entry):
    return load_config({"tasks": ["own"], "datasets": {"own": entry}, "encoders": ["bert"]})


def is_judged_by_gain(entry):
    config = configured(entry)
    return as_task(
        task_sentences(config, "own"), config.revealing_positions("own"), config.is_real_text("own")
    ).real_text


@pytest.mark.parametrize("design", DESIGNS)
def test_the_sentences_show_whether_they_are_matched_and_the_config_overrides_it(tmp_path, design):
    assert is_judged_by_gain(dataset(tmp_path, design)) == (design not in MATCHED)
    assert ("not matched pairs" in preview(configured(dataset(tmp_path, design)), "own")) == (design not in MATCHED)
    assert is_judged_by_gain(dataset(tmp_path, design, real_text=True))
    assert not is_judged_by_gain(dataset(tmp_path, design, real_text=False))


def test_folds_keep_together_the_pairs_that_unmatched_rows_do_have(tmp_path):
    task = as_task(task_sentences(configured(dataset(tmp_path, "half_paired")), "own"), ["subject"], None)
    assert task.real_text and len(set(zip(task.contexts, task.families, strict=True))) == len(set(task.contexts))


def test_a_word_that_is_said_to_agree_may_differ_within_a_pair(tmp_path):
    assert not is_judged_by_gain(dataset(tmp_path, "agreeing", reveals_label=["object"]))


@pytest.mark.parametrize("design", ["pairs", "free"])
def test_without_a_target_a_pair_may_differ_at_any_one_position(tmp_path, design):
    entry = dataset(tmp_path, design)
    entry = {"train": entry["file"], "test": entry["file"], "positions": entry["positions"]}
    assert is_judged_by_gain(entry) == (design == "free")


@pytest.mark.parametrize("is_matched", [True, False])
def test_a_text_without_spaces_has_a_context(tmp_path, is_matched):
    rows = [
        f"{chr(0x4E00 + 2 * n + side)}看见{chr(0x6000 + 2 * n + side * (not is_matched))},{'ab'[side]},0:1\n"
        for n in range(20)
        for side in (0, 1)
    ]
    (tmp_path / "own.csv").write_text("sentence,label,at\n" + "".join(rows), encoding="utf-8")
    entry = {"file": str(tmp_path / "own.csv"), "positions": {"subject": "at"}, "target": "subject"}
    assert is_judged_by_gain(entry) != is_matched


def test_the_baseline_runs_unless_the_config_settles_the_matter(tmp_path):
    for said, encoders in ((None, ["bert", "bert+static"]), (True, ["bert", "bert+static"]), (False, ["bert"])):
        assert list(Plan(configured(dataset(tmp_path, "pairs", real_text=said))).encoders) == encoders
    assert Plan(load_config({"release": "http://127.0.0.1/release.zip"})).gain_baselines == {}


@pytest.mark.slow
def test_a_run_leads_with_the_gain_of_unmatched_rows_alone(tmp_path):
    from tiny_models import save_model

    save_model(tmp_path / "model", "bert", "wordpiece")
    datasets = {design: dataset(tmp_path, design) for design in ("agreeing", "pairs")}
    study = Study(tmp_path, tasks=list(datasets), datasets=datasets, classifiers=["linear"], encoders=["tiny"])
    study.run(
        encoder_definitions={"tiny": {"kind": "transformers", "model": "model"}},
        analysis={
            "comparisons": [{"position": ["subject", "object"]}],
            "conditions": True,
            "transfer": [{"train": "agreeing", "test": "pairs"}, {"train": "pairs", "test": "agreeing"}],
        },
    )
    for name in ("summary", "conditions", "transfer"):
        table = api.load_results(study.out, name)
        assert set(table.encoder) == {"tiny"} and table.gain.notna().tolist() == (table.task == "agreeing").tolist()
    (cell,) = study.summary().query("task == 'agreeing' and position == 'object'").itertuples()
    assert cell.baseline_accuracy == 100 and cell.gain <= 0
    unmatched, matched = json.loads((study.out / "findings.json").read_text())["findings"][:2]
    assert "the word alone" in unmatched and "the word alone" not in matched

    assert set(api.load_results(study.out, "comparisons").query("task == 'pairs'").encoder) == {"tiny"}
    assert set(api.load_results(study.out, "figures/pairs").encoder) == {"tiny"}
    assert set(api.figure(study.out, "agreeing").data.encoder) == {"tiny", "tiny+static"}
    assert api.figure(study.out, "gain/pairs").data.query("position == 'object'").baseline_accuracy.notna().all()
    page = (study.out / "report.html").read_text()
    assert "gain-agreeing.pdf" in page and "gain-pairs.pdf" not in page
