"""The method and the score that docs/development.md adds, each applied as written to a copy of the library."""

import os
import re
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from agreement import rows_of, table

from neighborprobe.storage.effects import Effects, read_record
from neighborprobe.storage.files import PACKAGE, ROOT
from neighborprobe.storage.sentences import write_sentences

HEADINGS = ["A method of intervention", "A score"]
LAYER = 2
# In this order they share a folder, so each finds files that it must not take for its own.
SETTINGS = {
    "method": {"methods": ["whole", "mean_ablation"]},
    "score": {"methods": ["whole"], "score": "probability_difference"},
}
MODEL_TYPES = ["gpt2", "bert"]
PROGRAM = f"""
import shutil, sys
from pathlib import Path
from neighborprobe.config.interventions import Interventions
from neighborprobe.interventions.intervene import Intervener
from neighborprobe.storage.manifest import Manifest

for model_type, model in zip({MODEL_TYPES}, sys.argv[1:]):
    definition = dict(kind="transformers", layers=[{LAYER}])
    weights = dict(paths=dict(model=model), model=model_type, revision="1")
    for example, settings in {SETTINGS}.items():
        intervener = Intervener("tiny", definition, weights, "cpu", "code", Path("task.tsv"), Interventions(**settings))
        paths = intervener.update_effects(Manifest(Path("out")), Path("out", model_type))
        shutil.copy(paths[-1], model_type + "-" + example + ".npz")
"""


def apply_example(heading, package):
    """Make the changes that the code blocks under a heading show, and return the files that they touch."""
    page = (ROOT / "docs/development.md").read_text()
    section = re.split(r"\n##+ ", page.split(f"\n### {heading}\n")[1])[0]
    blocks = re.findall(r"```python\n# ([\w/]+\.py)(?:, in (place of )?(\w+))?\n(.*?)```", section, re.DOTALL)
    for file, replaces, name, code in blocks:
        if name:
            source, code = (package / file).read_text(), textwrap.indent(code, "    ")
            if replaces:
                start, end = re.search(rf"^    {name}: .*\n", source, re.MULTILINE).span()
            else:
                start = end = re.search(rf"^{name} = {{\n", source, re.MULTILINE).end()
            code = source[:start] + code + source[end:]
        (package / file).write_text(code)
    return {file for file, *_ in blocks}


@pytest.fixture(scope="module")
def effects_of(hooked, tmp_path_factory):
    """A function from a model type and an example to the effects that the extended library saved."""
    folder = tmp_path_factory.mktemp("extended")
    package = shutil.copytree(PACKAGE, folder / PACKAGE.name)
    for heading in HEADINGS:
        assert len(apply_example(heading, package)) == 2
    write_sentences(table(), folder / "task.tsv")
    command = [sys.executable, "-c", PROGRAM, *(hooked(each).folder for each in MODEL_TYPES)]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, check=True)
    return lambda model_type, example: read_record(folder / f"{model_type}-{example}.npz", Effects)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_mean_ablation_puts_the_training_mean_in_a_vectors_place(hooked, effects_of, model_type):
    model, sentences = hooked(model_type), table()
    means = [model.training_vectors(sentences, LAYER, j).mean(0) for j in range(len(sentences.positions))]
    expected = model.effects(sentences, rows_of(sentences, "test")[:1], LAYER, lambda j, *_: means[j])
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(effects_of(model_type, "method").effect[:1], expected, atol=2e-4)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_the_score_is_a_difference_of_probabilities(hooked, effects_of, model_type):
    model, sentences = hooked(model_type), table()
    row = rows_of(sentences, "test")[0]
    text, source = sentences.texts[row : row + 2]
    tokens = [model.tokens(f"the {sentences.columns[column][row]}")[1] for column in ("expected", "foil")]
    swapped = model.vector(source, LAYER, 1)

    def swap_subject(hidden):
        hidden[model.place(text, 1)] = swapped

    before, after = (
        -logs[0, tokens].exp().diff().item() for logs in (model.run(text), model.run(text, LAYER, swap_subject))
    )
    found = effects_of(model_type, "score")
    assert [found.before[0], found.effect[0, 1]] == pytest.approx([before, before - after], rel=0.01)
