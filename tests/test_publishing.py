"""The docs' generated passages, and the steps that publish them."""

import os

import pandas as pd
import pytest

from benchmarks import pages, publishing, replication, studies
from neighborprobe import __version__
from neighborprobe.config import load_config
from neighborprobe.replication.verdicts import judge_claims
from neighborprobe.storage.files import ROOT
from neighborprobe.storage.tables import read_results

PAGE = "Before\n<!-- speed -->\nold\n\nlines\n<!-- /speed -->\nBetween\n<!-- size -->\n<!-- /size -->\n"


def test_only_the_passages_are_rewritten(tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    pages.rewrite([page], {"speed": "\\* 2 s\n", "size": "3 MB"})
    assert page.read_text() == PAGE.replace("old\n\nlines", "\\* 2 s").replace("<!-- /size", "3 MB\n<!-- /size")


def test_a_passage_without_a_place_changes_no_page(tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    with pytest.raises(ValueError, match=r"docs: other\.$"):
        pages.rewrite([page], {"speed": "", "other": ""})
    assert page.read_text() == PAGE


@pytest.fixture
def page(tmp_path, monkeypatch):
    """A checkout with two steps, of which `speed` is from this version and `size` needs data."""
    steps = {
        "speed": publishing.Step(lambda: {"speed": "2 s"}),
        "size": publishing.Step(lambda folder: {"size": folder.name}, "blimp"),
    }
    (record := tmp_path / "published.tsv").write_text(
        f"step\tversion\tcores\tprocessor\nspeed\t{__version__}\t2\tany\nsize\t0.1.0\t2\tany\n"
    )
    for name, value in {"STEPS": steps, "RECORD": record, "ROOT": tmp_path}.items():
        monkeypatch.setattr(publishing, name, value)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (tmp_path / "README.md").write_text(PAGE)
    return tmp_path / "README.md"


def test_only_the_steps_of_another_version_are_run_unless_one_is_named(page, tmp_path):
    publishing.main(["--blimp", str(tmp_path)])
    assert page.read_text() == PAGE.replace("<!-- /size", f"{tmp_path.name}\n<!-- /size")
    assert publishing.outdated_steps() == []
    publishing.main(["speed"])
    assert "old" not in page.read_text()


def test_missing_data_stops_the_command_before_any_step(page, capsys):
    with pytest.raises(SystemExit):
        publishing.main(["speed", "size"])
    assert "The step size needs --blimp" in capsys.readouterr().err
    assert page.read_text() == PAGE


def test_every_picture_of_the_docs_is_shown_and_every_step_is_on_record():
    shown = "".join(page.read_text(encoding="utf-8") for page in pages.pages_of(ROOT))
    assert [path.name for path in studies.SHOWN.glob("*.png") if f"results/{path.name}" not in shown] == []
    assert publishing.read_record().version.notna().all()


@pytest.mark.parametrize(
    ("table", "format_table"),
    [
        ("comparison", replication.format_cells),
        ("ablation", replication.format_ablation),
        ("claims", replication.format_claims),
    ],
)
def test_the_docs_show_their_tables(table, format_table):
    shown = format_table(read_results(ROOT / f"docs/results/{table}.tsv"))
    assert shown in (ROOT / "docs/replication.md").read_text(encoding="utf-8")


def test_the_published_verdicts_are_those_of_the_published_summaries():
    own = pd.concat(read_results(ROOT / path) for path in load_config({}).replication.own_summaries)
    shown = read_results(ROOT / "docs/results/claims.tsv").query("source == 'own sentences'")
    assert judge_claims({"own sentences": own}).figures.tolist() == shown.figures.tolist()
