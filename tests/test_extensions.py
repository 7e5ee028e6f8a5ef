"""The worked examples of docs/development.md, each applied as written and run through the workflow."""

import re

import pytest
import yaml

from neighborprobe import api
from neighborprobe.storage.files import ROOT
from study import Study, copy_checkout


@pytest.mark.slow
def test_a_format_an_encoder_kind_a_measure_and_a_figure_take_one_module_and_one_line_each(tmp_path):
    page = (ROOT / "docs/development.md").read_text().split("### A method of intervention")[0]
    package = copy_checkout(tmp_path / "checkout") / "workflow/scripts/neighborprobe"
    modules = re.findall(r"```python\n# (\w+/\w+\.py)\n(.*?)```", page, re.DOTALL)
    lines = re.findall(r"```python\n# registry.py, in (\w+)\n(.*)\n```", page)
    assert len(modules) == len(lines) == 4
    for name, source in modules:
        (package / name).write_text(source)
    registry = (package / "registry.py").read_text()
    for table, line in lines:
        registry = registry.replace(f"\n{table} = {{\n", f"\n{table} = {{\n    {line}\n")
    (package / "registry.py").write_text(registry)

    nouns = ["owl", "poet", "judge", "baker", "clerk"]
    lines = [f"__label__singular The {noun} slept.\n__label__plural The {noun}s slept.\n" for noun in nouns]
    (tmp_path / "nouns.ft").write_text("".join(lines))
    study = Study(
        tmp_path, tmp_path / "checkout", **yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    )
    study.run()
    sentences = api.load_results(study.out, "sentences/nouns")
    assert sentences.sentence[1] == "The owls slept." and sentences.label.tolist() == ["singular", "plural"] * 5
    accuracy = study.summary().query("task == 'subject_number'").set_index("position").accuracy
    assert accuracy["subject"] > 80 and accuracy["verb"] == 50
    assert api.open_store(study.out / "embeddings/endings/layer-0/subject_number.h5").vectors["verb"].shape[1] == 2 * 26
    confidence = api.load_results(study.out, "confidence").query("task == 'subject_number'")
    confidence = confidence.set_index("position").confidence
    assert confidence["subject"] > 80 and confidence["verb"] == 50
    assert (study.out / "figures/confidence/subject_number.pdf").exists()
    assert "confidence at each word for subject_number" in (study.out / "report.html").read_text()
