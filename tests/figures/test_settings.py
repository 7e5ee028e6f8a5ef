"""From a config and planted run files to a figure's files, and back to a notebook."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from legibility import texts
from neighborprobe import api
from neighborprobe.analysis.probe_tables import accuracy_by_condition
from neighborprobe.analysis.results import ProbeResults, Results
from neighborprobe.analysis.task import Task
from neighborprobe.config import load_config
from neighborprobe.config.drawings import Drawings
from neighborprobe.errors import InputError
from neighborprobe.figures.figure import choose_appearance, write_figure
from neighborprobe.replication.comparison import score_runs
from neighborprobe.replication.protocols import ComparedRuns
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.stages import save_config_spec
from neighborprobe.storage.files import write_json
from neighborprobe.storage.manifest import write_receipt
from neighborprobe.storage.runs import with_answers, write_run
from neighborprobe.storage.sentences import write_sentences
from neighborprobe.storage.tables import write_table
from planted import matched_task

CONDITIONS = "figures/conditions/mine"
STUDY = {
    "tasks": ["subject_number", "mine"],
    "encoders": ["bert", "gpt"],
    "encoder_definitions": {"bert": {"layers": [1, 2]}},
    "analysis": {"conditions": True},
    "figure_titles": {"mine": "My title"},
}


def drawings_of(folder, **settings):
    (folder / "mine.csv").write_text("sentence,label\n")
    dataset = {"file": str(folder / "mine.csv"), "target": "noun", "positions": {"noun": 0, "other": 1}}
    dataset["real_text"] = False  # so that the planted runs need no baseline
    return Drawings(Plan(load_config(STUDY | {"outdir": str(folder), "datasets": {"mine": dataset}} | settings)))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Every run misses the same one of ten pairs of test words, so only the interval over words has a width."""
    folder, task, runs = tmp_path_factory.mktemp("results"), matched_task(contexts=2), []
    task.sentences.columns["condition"] = ["match", "match", "mismatch", "mismatch"] * 30
    write_sentences(task.sentences, folder / "sentences/mine.tsv")
    labels = task.labels[task.in_test]
    for encoder, layers in {"bert": [1, 2], "gpt": [12]}.items():
        files = []
        for layer, number in [(layer, number) for layer in layers for number in range(2)]:
            answers = np.where(np.arange(len(labels)) // 4 == layer % 10, 1 - labels, labels)
            run = {"task": "mine", "encoder": encoder, "layer": layer, "classifier": "mlp1024", "run": number}
            run["embeddings"] = {"context": "both"}
            runs.append(with_answers(run, {"noun": answers, "other": answers}, labels))
            files.append(folder / f"probes/{encoder}-{layer}-{number}.json")
            write_run(files[-1], runs[-1])
        write_receipt(folder / f"receipts/probe/mine/{encoder}/mlp1024.json", files)
    probes = ProbeResults(runs, {"mine": Task(task.sentences, ["noun"])})
    write_table(accuracy_by_condition(probes, word_intervals=True), folder / "conditions.tsv")
    drawings = drawings_of(folder, figure_settings={"format": "svg", "width": "one_column"})
    write_json(folder / "config.json", save_config_spec(drawings.design).settings)
    for path in ("figures/mine", CONDITIONS):
        write_figure(Results(folder), path)
    return folder, probes


@pytest.mark.parametrize(
    ("settings", "interval"),
    [
        ({}, "words"),
        ({"figure_settings": {"interval": "auto"}}, "words"),
        ({"figure_settings": {"interval": "runs"}}, "runs"),
        ({"analysis": {"word_intervals": False}}, "runs"),
    ],
)
def test_all_figures_take_one_interval(tmp_path, settings, interval):
    drawings = drawings_of(tmp_path, **settings)
    design = drawings.design
    found = {each.path: choose_appearance(design, each, design.config.figure_settings).interval for each in drawings}
    assert set(found.values()) == {interval}
    assert {"fig1", "figures/mine", "figures/layers/subject_number"} <= found.keys()


def test_the_data_beside_a_figure_are_the_summarys_with_the_interval_over_words(study):
    folder, probes = study
    data, summary = api.load_results(folder, "figures/mine"), probes.summary()
    assert data[["encoder", "layer", "position"]].equals(summary[["encoder", "layer", "position"]])
    np.testing.assert_allclose(
        data[["accuracy", "low", "high"]], summary[["accuracy", "word_ci_low", "word_ci_high"]], atol=1e-3
    )
    assert set(data.interval) == {"words"} and (data.high - data.low > 20).all()
    assert (summary.ci_low == summary.ci_high).all()
    caption = (folder / "figures/mine.txt").read_text()
    assert "measured on 40 test sentences (20 target words in all), from 2 runs on a single split" in caption
    assert "Bands are 95% intervals over words" in caption
    by_condition = api.load_results(folder, CONDITIONS)
    assert by_condition.groupby(["task", "condition"]).sentences.max().to_dict() == {
        ("mine", "match"): 20,
        ("mine", "mismatch"): 20,
    }


def test_width_and_format(study):
    stem = study[0] / "figures/mine"
    assert ElementTree.parse(stem.with_suffix(".svg")).getroot().get("width") == f"{3.03 * 72:g}pt"
    assert b"/MediaBox [ 0 0 218.16" in stem.with_suffix(".pdf").read_bytes() and stem.with_suffix(".png").exists()
    assert "svg" not in drawings_of(study[0]).outputs("bars")


def test_titles_reach_every_kind(tmp_path):
    def titles(**more):
        drawings = drawings_of(tmp_path, figure_titles=STUDY["figure_titles"] | more)
        return {drawing.path.removeprefix("figures/"): drawing.title for drawing in drawings}

    found = titles(fig1="Subjects", **{"conditions.mine": "By kind"})
    assert [found[path] for path in ("mine", "layers/mine", "conditions/mine")] == ["My title", "My title", "By kind"]
    assert found["layers/subject_number"] == found["conditions/subject_number"] == "Subjects: number"
    assert titles(subject_number="Own")["layers/subject_number"] == "Own"


def test_a_notebook_gets_the_figure_from_a_moved_folder_and_may_change_it(study, tmp_path):
    folder = shutil.copytree(study[0], tmp_path / "moved")
    figure = api.figure(folder, "conditions/mine")
    assert isinstance(figure, Figure) and figure.get_figwidth() == 3.03 and "My title" in texts(figure)
    pd.testing.assert_frame_equal(figure.data, api.load_results(folder, CONDITIONS), check_dtype=False, atol=1e-3)
    figure.savefig(tmp_path / "own.pdf")
    assert b"/Type3" not in (tmp_path / "own.pdf").read_bytes() and figure._repr_png_().startswith(b"\x89PNG")

    changed = api.figure(
        folder,
        f"{CONDITIONS}.pdf",
        titles=False,
        width=5,
        interval="runs",
        layers="bars",
        encoder_order=["gpt"],
        encoder_names={"gpt": "GPT-1"},
        condition_order=["mismatch"],
        condition_names={"match": "$ame"},
        position_names={"other": "Verb"},
    )
    shown = texts(changed)
    assert shown[:5] == ["GPT-1", "BERT, layer 1", "BERT, layer 2", "mismatch", "$ame"] and changed.get_figwidth() == 5
    assert {"Verb", "95% interval over runs"} <= set(shown) and not {"My title", "other"} & set(shown)
    assert changed.data.iloc[0][["condition", "encoder", "low", "high"]].tolist() == ["mismatch", "gpt", 90, 90]


def test_mistakes_are_named(study, tmp_path, caplog):
    for call, message in [
        (lambda: api.figure(tmp_path, "mine"), "Run the workflow first"),
        (lambda: api.figure(study[0], "fig1"), "subject_number.tsv. Run the workflow first"),
        (lambda: api.figure(study[0], "condition/mine"), f"Did you mean '{CONDITIONS}'"),
        (lambda: api.figure(study[0], "mine", widht=3), "Did you mean 'width'"),
        (lambda: api.figure(study[0], "mine", encoder_names={"GPT": "x"}), "Did you mean 'gpt'"),
        (lambda: drawings_of(tmp_path, figure_settings={"encoder_order": ["bret"]}), "Did you mean 'bert'"),
        (lambda: drawings_of(tmp_path, figure_settings={"position_names": {"nuon": "x"}}), "Did you mean 'noun'"),
        (lambda: drawings_of(tmp_path, figure_settings={"width": 1}), "'one_column' or 'two_columns'"),
        (
            lambda: load_config({"figure_settings": {"interval": "words"}, "analysis": {"word_intervals": False}}),
            "is off",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    api.figure(study[0], CONDITIONS, condition_order=["Mismatch", "of another task"])
    assert [record.message[-24:] for record in caplog.records] == ["Did you mean 'mismatch'?"]


def test_the_replication_gets_the_summarys_interval_over_words(study):
    folder, probes = study
    runs = ComparedRuns(folder / "receipts/probe/mine/gpt/mlp1024.json", "gpt", "corrected")
    scores = score_runs([runs], "protocol", probes.tasks)
    limits = ["word_ci_low", "word_ci_high"]
    np.testing.assert_allclose(scores[limits], probes.summary().query("encoder == 'gpt'")[limits])
