"""Planted studies for the report. Their tables come from the functions that the workflow calls."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neighborprobe.analysis import effects
from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.baselines import tabulate_baselines
from neighborprobe.analysis.behavior import list_behavior, tabulate_behavior
from neighborprobe.analysis.comparisons import tabulate_comparisons
from neighborprobe.analysis.conditions import accuracy_by_condition
from neighborprobe.analysis.controls import check_controls
from neighborprobe.analysis.gain import summary_with_gains
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.measuring import COLUMNS, tabulate_measure
from neighborprobe.analysis.model_scores import BehaviorScores, EffectScores
from neighborprobe.analysis.units import Task
from neighborprobe.analysis.use import judge_use
from neighborprobe.config import load_config
from neighborprobe.formats.effects import Behavior, Control, Effects
from neighborprobe.formats.places import ROOT
from neighborprobe.formats.results import read_results, write_table
from neighborprobe.formats.runs import pack_predictions
from neighborprobe.formats.sentences import Sentences
from neighborprobe.report.methods import write_methods
from neighborprobe.report.page import write_report
from neighborprobe.report.study import Design
from neighborprobe.stimuli.tallies import Tally

MARKUP = "</style><script>document.title='spoilt'</script><b>\"{{7*7}}&amp;"
REVISION = "86b5e0934494bd15c9632b12f734a8a67f723594" * 2
CONTEXTS = {"bert": "both", "gpt": "left", "glove": "none", "bert+static": "none"}
POSITIONS = ["det", "subject", "verb"]


def make_task(test=67, labels=("singular", "plural"), word="noun", conditions=None, predicts=False, real_text=False):
    """Matched pairs of "The {subject} {verb} today.", with 20 lemmas in each split."""
    rows = [(split, n) for split, count in (("train", 80), ("test", test)) for n in range(count)]
    lemmas = [f"{word}{n % 20 + 20 * (split == 'test')}" for split, n in rows]
    columns = {"split": [split for split, _ in rows], "label": [labels[n % 2] for _, n in rows], "target_lemma": lemmas}
    if conditions:
        columns["condition"] = [conditions[n // 20 % 2] for _, n in rows]
    if predicts:
        columns |= {
            key: [("is", "are")[(n + shift) % 2] for _, n in rows] for shift, key in enumerate(("expected", "foil"))
        }
        columns["pair"] = [f"{split}{n // 2}" for split, n in rows]
    texts = [f"The {lemma} {split}ed{n // 2} today." for lemma, (split, n) in zip(lemmas, rows, strict=True)]
    return Task(
        Sentences(texts, POSITIONS, np.tile([0, 1, 2], (len(rows), 1)), columns), ["subject"], real_text=real_text
    )


def make_runs(name, task, encoder, wrong_words, layer=0, classifier="linear"):
    """Two runs. At each position they miss so many of the 20 test lemmas, or with None they always give one answer."""
    labels = task.labels[task.in_test]
    answers = {
        position: 0 * labels if count is None else np.where(np.arange(len(labels)) % 20 < count, 1 - labels, labels)
        for position, count in zip(POSITIONS, wrong_words, strict=True)
    }
    settings = {"hidden": [] if classifier == "linear" else [1024], "schedule": "authors", "relu_on_logits": False}
    run = {
        "task": name,
        "encoder": encoder,
        "layer": layer,
        "classifier": classifier,
        "versions": {"torch": "9.9"},
        "settings": settings | {"precision": "float32", "device": "cpu"},
        "embeddings": {"model": f"makers/{encoder}", "revision": REVISION, "pooling": "last", "precision": "float32"}
        | {"context": CONTEXTS[encoder]},
        "accuracy": {position: 100 * (own == labels).mean() for position, own in answers.items()},
        "predictions": {position: pack_predictions(own) for position, own in answers.items()},
    }
    return [run | {"run": number} for number in range(2)]


class Planted:
    def __init__(self, folder, tasks, runs, baselines=None, **design):
        self.folder, self.tasks, self.design, self.figures = folder, tasks, design, []
        self.everything = Evidence(runs, tasks)
        self.evidence = Evidence([run for run in runs if "+" not in run["encoder"]], tasks)
        self.tables = {}
        if runs:
            summary = summary_with_gains(self.everything, baselines or {})
            sentences, telling = (
                {name: getattr(tasks[name], key) for name in tasks} for key in ("sentences", "telling")
            )
            real_text = [name for name, task in tasks.items() if task.real_text]
            contexts = {run["encoder"]: run["embeddings"]["context"] for run in runs}
            self.tables = {
                "summary": summary,
                "controls": check_controls(summary, sentences, contexts, telling, real_text),
                "audit": pd.concat([audit(name, task, {}) for name, task in tasks.items()]),
            }

    def draw(self, name, tasks, caption):
        figure, files = (
            Figure(figsize=(6.3, 1)),
            {key: self.folder / f"{len(self.figures)}.{key}" for key in ("png", "pdf", "tsv", "txt")},
        )
        figure.text(0.5, 0.5, "a figure")
        figure.savefig(files["png"], dpi=300)
        figure.savefig(files["pdf"])
        files["tsv"].write_text("x\ty\n1\t2\n")
        files["txt"].write_text(caption)
        self.figures.append(
            {"name": name, "tasks": tasks, "data": files.pop("tsv"), "caption": files.pop("txt")} | files
        )

    def write(self, name="report"):
        files = {table: str(self.folder / f"{name}-{table}.tsv") for table in self.tables}
        for table, rows in self.tables.items():
            write_table(rows, files[table])
        design, page = Design(**self.design), self.folder / f"{name}.html"
        methods = write_methods(self.everything, [], 7, True, design)
        options = {"design": design, "findings_file": page.with_suffix(".json")}
        write_report(page, self.evidence, figures=self.figures, tables=files, methods=methods, **options)
        return page


def add_model(study, name, encoder="bert", layer=2, control_holds=True):
    """The model is wrong on two lemmas. A swap at the subject reverses its answer, and one elsewhere does nothing."""
    task = study.tasks[name]
    rng, rows = np.random.default_rng(0), np.arange(task.in_test.sum())
    log_odds = np.r_[np.ones((~task.in_test).sum()), np.where(rows % 20 < 2, -1 - rows / 100, 4)].astype(np.float32)
    records, listing = {(name, encoder): Behavior(log_odds)}, study.folder / "behavior.tsv"
    study.tables["behavior"], study.tables["behavior_conditions"] = tabulate_behavior({name: task}, records)
    write_table(list_behavior(task.sentences, records[name, encoder]), listing)
    study.design |= {"behavior_lists": {name: {encoder: str(listing)}}, "language_models": {encoder: "makers/model"}}
    if not study.evidence.runs:
        return None
    change = np.array([0, 7, 0.1]) + rng.normal(size=(len(rows), 3)) * [0, 0.5, 0.5]
    control = Control("other_word", 0, "verb", 0, 0 if control_holds else 1, control_holds)
    swaps = [Effects("whole", layer, POSITIONS, log_odds[task.in_test], change, controls=[control])]
    study.tables["interventions"] = effects.tabulate_effects(name, task, encoder, swaps)
    own = study.tables["summary"].query("task == @name and encoder == @encoder")
    controls = study.tables["intervention_controls"] = effects.tabulate_controls(name, encoder, swaps)
    study.tables["use"] = judge_use(own, study.tables["interventions"], controls, study.tasks)
    study.design["interventions"] = load_config({}).interventions.model_dump() | {"methods": ["whole"]}
    return BehaviorScores({name: task}, records), EffectScores({name: task}, {(name, encoder): swaps})


def add_transfer(study, source, target):
    table = study.tables["summary"].query("task == @target and encoder == 'bert'").reset_index(drop=True)
    table.insert(0, "trained_on", source)
    study.tables["transfer"] = table.assign(
        left_out=3,
        source_accuracy=100.0,
        drop=100 - table.accuracy,
        drop_ci_low=80 - table.accuracy,
        drop_ci_high=110 - table.accuracy,
        own_accuracy=table.accuracy,
        gap=0.0,
        gap_ci_low=-12.5,
        gap_ci_high=12.5,
        note=None,
    )


def add_matches(study, task):
    tally = Tally()
    for row in (
        ("searched", "sentences", 2000),
        ("matched", "target words", 1260),
        ("kept", "train", 80),
        ("kept", "test", 67),
    ):
        tally.add(*row)
    for reason, count in (("its sentence is on the other side", 13), ("the labels are balanced", 1100)):
        for _ in range(count):
            tally.drop(reason, "a.conllu, line 12")
    tally.write(task, study.folder / "tally.tsv")
    study.tables["matches"] = read_results(study.folder / "tally.tsv")


def whole_study(folder):
    """Every kind of table and figure, a task that fails its checks, and one that has markup wherever it can."""
    tasks = {
        "agreement": make_task(conditions=["match", "near - far"], predicts=True),
        MARKUP: make_task(400, (MARKUP, "=SUM(A1)"), MARKUP, conditions=[MARKUP, "plain"]),
        "treebank": make_task(real_text=True),
    }
    runs = [
        *make_runs("agreement", tasks["agreement"], "bert", (None, 0, None)),
        *make_runs("agreement", tasks["agreement"], "bert", (2, 0, 1), layer=2),
        *make_runs("agreement", tasks["agreement"], "bert", (3, 0, 2), layer=2, classifier="mlp1024"),
        *make_runs("agreement", tasks["agreement"], "gpt", (None, 0, 9), layer=2),
        *make_runs(MARKUP, tasks[MARKUP], "gpt", (1, 0, 1), layer=2),
        *make_runs("treebank", tasks["treebank"], "bert", (9, 0, 0), layer=2),
        *make_runs("treebank", tasks["treebank"], "bert+static", (9, 0, 10)),
    ]
    analysis = {"conditions": True, "chance_test": True, "baselines": ["majority"], "comparisons": [{}]}
    study = Planted(
        *(folder, tasks, runs, {"treebank": {"bert": "bert+static"}}),
        features={"agreement": "number", MARKUP: f"{MARKUP}!", "treebank": "Number"},
        sources={"agreement": "generated", MARKUP: f"read from {MARKUP}", "treebank": "found in a.conllu"},
        encoder_names={"bert": "BERT", "gpt": "GPT"},
        analysis=analysis | {"transfer": [{"train": "agreement", "test": ["treebank"]}]},
        measures={name: {"runs": 3, "count": 5} for name in COLUMNS},
        gain_tasks=["treebank"],
        replication=load_config({}).replication.model_dump(),
    )
    by_condition, evidence = [{"condition": ["match", "near - far"]}], study.evidence
    behavior, swaps = add_model(study, "agreement")
    add_transfer(study, "agreement", "treebank")
    add_matches(study, "treebank")
    cell = next(iter(evidence.cells))._asdict() | {"runs": 3}
    study.tables |= {
        "comparisons": tabulate_comparisons(evidence, [{"encoder": ["bert", "gpt"]}, *by_condition]),
        "behavior_comparisons": tabulate_comparisons(behavior, by_condition),
        "intervention_comparisons": tabulate_comparisons(swaps, [{"position": ["subject", "verb"]}]),
        "chance": evidence.test_against_chance(),
        "conditions": accuracy_by_condition(evidence, True),
        "baselines": tabulate_baselines(study.tables["summary"], tasks, {"majority": {}}),
        **{name: tabulate_measure(name, [{"rows": [cell | dict.fromkeys(own, 1.5)]}]) for name, own in COLUMNS.items()},
        **{name: read_results(ROOT / f"docs/results/{name}.tsv") for name in ("comparison", "ablation", "claims")},
    }
    study.draw("comparison", [], "Published accuracies against ours.")
    study.draw("figures/gain/treebank", ["treebank"], "The gain.")
    study.draw("fig1", ["agreement", MARKUP], f"Accuracy for {MARKUP}.")
    return study
