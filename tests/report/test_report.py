"""The report, as headless Chromium shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.controls import check_controls
from neighborprobe.analysis.inference import Evidence
from neighborprobe.figures.bars import TaskDisplay
from neighborprobe.figures.layers import draw_layer_maps
from neighborprobe.figures.style import save_figure
from neighborprobe.formats.results import write_table
from neighborprobe.report.methods import write_methods
from neighborprobe.report.page import write_report
from planted import make_runs, make_task

MARKUP = "<script>document.title='spoilt'</script><b>$x^$"
# Acts as a reader would, and leaves what it saw in the page.
READER = """<script>
const shown = () => [...document.querySelectorAll("#summary tbody tr")].filter(row => row.offsetParent).length;
const seen = {rows: [shown()]};
for (const [name, value] of [["encoder", "other"], ["layer", "1"], ["encoder", ""]]) {
  const select = document.querySelector(`select[name=${name}]`);
  select.value = value;
  select.dispatchEvent(new Event("change"));
  seen.rows.push(shown());
}
addEventListener("load", () => {
  Object.assign(seen, {title: document.title, bold: document.querySelectorAll("b").length,
    image: document.images[0].naturalWidth, text: document.body.innerText});
  document.body.textContent = JSON.stringify(seen);
});
</script>"""


@pytest.fixture(scope="module")
def study():
    rows = [
        (split, label, f"{label}{split}{w}", MARKUP) for split in ("train", "test") for w in range(20) for label in "ab"
    ]
    task = make_task(rows)
    recorded = {
        "settings": {
            "hidden": [1024],
            "schedule": "authors",
            "relu_on_logits": False,
            "precision": "float32",
            "device": "cpu",
        },
        "embeddings": {
            "model": MARKUP,
            "revision": "abc123",
            "pooling": "last",
            "precision": "float32",
            "context": "none",
        },
        "versions": {"torch": "9.9"},
    }
    runs = [
        run | recorded
        for encoder, layer in (("enc", 0), ("enc", 1), ("other", 1))
        for run in make_runs(task, np.tile(np.arange(40) > 3 * layer, (2, 1)), encoder=encoder, layer=layer)
    ]
    return task, Evidence(runs, {"task": task})


def layer_map(evidence):
    display = TaskDisplay("task", "feature", {"noun": "dog", "other": "$x^$"}, "noun", 50)
    return draw_layer_maps(evidence.summary(), display, title=MARKUP, encoder_names={"enc": "$a", "other": "b"})


def test_the_report_says_why_the_sanity_check_did_not_run(study, tmp_path):
    task, evidence = study
    runs = [run | {"embeddings": {"context": "left"}} for run in evidence.runs]
    summary = evidence.summary()
    controls = check_controls(summary, {"task": task.sentences}, {"enc": "left", "other": "left"}, {"task": ["noun"]})
    tables = {"summary": summary.assign(task="=SUM(A1)"), "controls": controls, "audit": audit("task", task, {})}
    for name, table in tables.items():
        write_table(table, tmp_path / name)
    files = {name: str(tmp_path / name) for name in tables}
    write_report(tmp_path / "report.html", Evidence(runs, {"task": task}), figures={}, tables=files, methods="")
    page = (tmp_path / "report.html").read_text()
    assert "no probed word comes before it" in page and "<td>=SUM(A1)</td>" in page


def test_the_report_in_a_browser(study, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium on PATH")
    task, evidence = study
    summary = evidence.summary()
    controls = check_controls(summary, {"task": task.sentences}, {"enc": "none", "other": "both"}, {"task": ["noun"]})
    tables = {"summary": summary, "controls": controls, "audit": audit("task", task, {})}
    for name, table in tables.items():
        write_table(table, tmp_path / name)
    save_figure(layer_map(evidence), tmp_path / "map.pdf", tmp_path / "map.png")
    page = tmp_path / "report.html"
    files = {name: str(tmp_path / name) for name in tables}
    methods = write_methods(evidence, [], seed=7, word_intervals=True)
    write_report(page, evidence, figures={MARKUP: str(tmp_path / "map.png")}, tables=files, methods=methods)
    assert not re.search(r"""(src|href)=(?!"data:)""", page.read_text())

    page.write_text(page.read_text().replace("</body>", READER + "</body>"))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        "--disable-sync",
        f"--user-data-dir={tmp_path}/profile",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + ["--dump-dom", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(shown.split("<body>")[1].split("</body>")[0]))
    assert seen["rows"] == [6, 2, 2, 4] and seen["image"] > 1000
    assert (seen["title"], seen["bold"]) == ("neighborprobe report", 0)
    for text in (
        f"atest0 {MARKUP}",
        "Sanity check failed: 2 of 2",
        "revision abc123",
        "seed 7",
        "torch 9.9",
        "1,000 full",
    ):
        assert text in seen["text"]
