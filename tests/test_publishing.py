"""The docs' generated passages, and the measurements behind them."""

import pandas as pd
import pytest

from benchmarks import measurements, pages, replication
from neighborprobe.config import load_config
from neighborprobe.replication.verdicts import judge_claims
from neighborprobe.storage.files import ROOT
from neighborprobe.storage.tables import read_results

PAGE = "Before\n<!-- speed -->\nold\n\nlines\n<!-- /speed -->\nBetween\n<!-- size -->\n<!-- /size -->\n"


def test_only_the_passages_are_rewritten(tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    pages.rewrite([page], {"speed": "\\* 2 s\n", "size": "3 MB"})
    assert page.read_text() == PAGE.replace("old\n\nlines", "\\* 2 s").replace("<!-- /size", "3 MB\n<!-- /size")


@pytest.mark.parametrize("passages", [{"speed": ""}, {"speed": "", "size": "", "other": ""}])
def test_no_page_is_rewritten_in_part(tmp_path, passages):
    (page := tmp_path / "page.md").write_text(PAGE)
    with pytest.raises(ValueError, match=r"(size|other)\.$"):
        pages.rewrite([page], passages)
    assert page.read_text() == PAGE


def test_a_measurement_is_kept_until_the_machine_or_the_code_changes(tmp_path, monkeypatch):
    counter = iter(range(9))

    def get(*again):
        return measurements.Measurements(tmp_path, again).get("speed", lambda: next(counter))

    assert [get(), get(), get("speed"), get()] == [0, 0, 1, 1]
    monkeypatch.setattr(measurements, "describe_machine", lambda: "another")
    assert [get(), get()] == [2, 2]
    monkeypatch.setattr(measurements, "code_digest", lambda *_: "edited")
    assert get() == 3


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
