"""The first commands of a new user: the help, and starting from an example."""

import os
import subprocess
import sys

import pytest
import tomllib

from neighborprobe import cli
from neighborprobe.scheduling import launch
from neighborprobe.storage.files import ROOT

EXAMPLES = sorted(path.parent for path in ROOT.glob("examples/*/study.yaml"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_help_is_ours_and_installs_nothing(monkeypatch, capsys):
    monkeypatch.setattr(launch, "ensure_tools", lambda tools: pytest.fail("It began to install."))
    with pytest.raises(SystemExit) as ended:
        cli.main(["run", "-n", "--help"])
    assert ended.value.code == 0 and "neighborprobe run --snakemake-help" in capsys.readouterr().out


def test_the_checkouts_help_needs_only_python(tmp_path):
    variables = os.environ | {"NEIGHBORPROBE_TOOLS": str(tmp_path / "tools"), "PIP_NO_INDEX": "1"}
    shown = subprocess.check_output([sys.executable, "-S", ROOT / "run", "-h"], env=variables, text=True)
    assert shown.startswith("usage: ./run ") and not any(tmp_path.iterdir())


def test_snakemakes_help_can_be_asked_for(monkeypatch):
    commands = []
    monkeypatch.setattr(launch, "ensure_tools", lambda tools: {})
    monkeypatch.setattr(os, "execvpe", lambda program, command, variables: commands.append(command))
    cli.main(["run", "--snakemake-help"])
    assert (commands[0][0], commands[0][-1]) == ("snakemake", "--help")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_is_copied_and_the_wheel_has_its_parts(example, tmp_path, capsys):
    cli.main(["init", "my study", "--example", example.name])
    copied = files(tmp_path / "my study")
    assert all(content == (example / name).read_bytes() for name, content in copied.items())
    assert ("words/verbs.tsv" in copied) == (b"lexicon: words" in copied["study.yaml"])
    assert ("needs de_pud-ud-test.conllu, en_ewt" in capsys.readouterr().out) == (example.name == "treebank")
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    for part in (f"examples/{example.name}/{name.split('/')[0]}" for name in copied):
        assert wheel["force-include"][part] == f"neighborprobe/pipeline/{part}"


@pytest.mark.parametrize("name", ["german", "", "../resources"])
def test_an_unknown_example_lists_them_all(name, tmp_path):
    with pytest.raises(SystemExit, match=", ".join(path.name for path in EXAMPLES)):
        cli.main(["init", "--example", name])
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("own", ["study.yaml", "words/verbs.tsv"])
def test_an_example_overwrites_nothing(own, tmp_path):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).write_text("mine")
    with pytest.raises(SystemExit, match="exists already"):
        cli.main(["init", "--example", "attractors"])
    assert files(tmp_path) == {own: b"mine"}
