"""The LaTeX tables show the stored numbers and verdicts under the study's own names. No test here needs LaTeX."""

import re

import numpy as np
import pandas as pd
import pytest
from studies import whole_study

from neighborprobe.analysis.results import Results
from neighborprobe.report.latex import MOST_COLUMNS, MOST_LINES, escape, write_latex_tables
from neighborprobe.storage.tables import write_table


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = whole_study(tmp_path_factory.mktemp("latex"))
    write_table(study.tables["transfer"], study.folder / "transfer.tsv")
    return study


def written(study, **changed):
    """The text of each file, if the stored tables were changed like this."""
    results = Results(study.folder)
    results.tables.update(changed)
    write_latex_tables(results)
    return {path.stem: path.read_text(encoding="utf-8") for path in study.folder.glob("tables/*.tex")}


def stored(study, name):
    return Results(study.folder).table(name)


def rows(text):
    """The cells of each row, headings included, without their layout."""
    plain = re.sub(r"\\newline \{\\scriptsize (.*?)\}", r" \1", text)
    return [line.removesuffix(r" \\").split(" & ") for line in plain.splitlines() if line.endswith(r" \\")]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("[1] *", "{[}1{]} {*}"),
        ("R&D 5% #1 $2", r"R\&D 5\% \#1 \$2"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("a--b\n\n!`", "a-{}-b !{`}"),
        ("für", "für"),
    ],
)
def test_text_stays_text(text, latex):
    assert escape(text) == latex


def test_every_main_table_is_written_with_users_text_escaped(study):
    files = written(study)
    assert {"summary", "behavior", "use", "comparisons", "behavior_comparisons"} <= set(files)
    assert all(r"\toprule" in text and "<script>" not in text and "nan" not in text for text in files.values())
    assert r"\textless{}script\textgreater{}" in files["summary"]
    assert "{\\emph{The subject's number}} \\\\\nBERT & 0 & " in files["summary"]
    assert "Gain in probe accuracy" in files["summary"]


def test_a_cell_has_its_interval_over_words_and_its_stored_verdict(study):
    summary = stored(study, "summary").query("task == 'agreement' and encoder == 'gpt'")
    summary = summary.assign(accuracy=[61.26, 99.96, np.nan], word_ci_low=[50.04, np.nan, np.nan], word_ci_high=70)
    summary = summary.assign(sentences=200, chance=50, above_chance=[True, None, None])
    text = written(study, summary=summary)["summary"]
    assert rows(text) == [
        ["Model", "det", "subject", "verb"],
        ["GPT", r"\textbf{61.3} [50.04, 70.0]", "99.96 no interval", "n/a"],
    ]
    assert "interval over words, on 200 test" in text and "Task: The subject's number." in text
    over_runs = summary.drop(columns=["word_ci_low", "word_ci_high"]).assign(ci_low=60, ci_high=62)
    text = written(study, summary=over_runs)["summary"]
    assert "[60.0, 62.0]" in text and "interval over runs" in text


def test_a_large_table_continues_and_every_number_keeps_its_row_and_column(study):
    first = stored(study, "summary").iloc[0].to_dict() | {"sentences": 200, "above_chance": False}
    cells = [{"layer": n, "position": f"w{i}", "accuracy": 1 + n + i / 10} for n in range(45) for i in range(9)]
    text, found = written(study, summary=pd.DataFrame([first | cell for cell in cells]))["summary"], []
    for table in text.split(r"\begin{table*}")[1:]:
        (_, *positions), *lines = rows(table)
        assert len(positions) <= MOST_COLUMNS and 2 * len(lines) <= MOST_LINES
        assert sum(map(float, re.findall(r"([\d.]+)\\linewidth", table))) <= 1
        for layer, *texts in lines:
            found += [(int(layer), name, float(cell.split()[0])) for name, cell in zip(positions, texts, strict=True)]
    assert sorted(found) == [(cell["layer"], cell["position"], round(cell["accuracy"], 1)) for cell in cells]


def test_each_verdict_on_use_has_its_own_mark(study):
    use = stored(study, "use").query("encoder == 'gpt' and classifier == 'mlp1024'")
    use = use.assign(effect=-1.5, verdict=["cannot_matter", "used", "undecided"], readable=[True, False, None])
    _, line = rows(written(study, use=use)["use"])
    assert [cell.split()[0] for cell in line] == ["GPT", "--$^{*}$", r"\textbf{$-$1.50}", "$-$1.50$^{?}$"]


def test_a_comparison_names_its_sides_and_goes_by_the_corrected_p(study):
    comparisons = stored(study, "comparisons").assign(p=0.001, p_holm=0.06)
    unmade = pd.DataFrame([{"factor": "condition", "note": "no such\ncondition"}])
    comparisons = pd.concat([comparisons, unmade], ignore_index=True)
    text = written(study, comparisons=comparisons)["comparisons"]
    assert "BERT minus GPT" in text and "match minus near - far" in text
    assert "$p=0.060$" in text and r"\textbf" not in text
    assert "\n% No result: no such condition\n" in text
