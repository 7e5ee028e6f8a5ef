"""Small results folders whose truth is known. Their tables come from the functions that the workflow calls."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.behavior_tables import list_behavior
from neighborprobe.analysis.probe_tables import check_controls
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.tables import make_table
from neighborprobe.analysis.task import Task
from neighborprobe.config import load_config
from neighborprobe.config.drawings import Drawings
from neighborprobe.registry import MEASURES
from neighborprobe.report.page import write_report
from neighborprobe.storage.effects import Behavior, Control, Controls, Effects, write_record
from neighborprobe.storage.files import CONFIG_FORMAT, ROOT, write_json
from neighborprobe.storage.manifest import write_receipt
from neighborprobe.storage.routes import Message, RouteEffects
from neighborprobe.storage.runs import pack_predictions, with_answers, write_run
from neighborprobe.storage.sentences import Sentences, write_sentences
from neighborprobe.storage.tables import read_results, write_table

MARKUP = "</style><script>document.title='spoilt'</script><b>\"{{7*7}}&amp;"
REVISION = "86b5e0934494bd15c9632b12f734a8a67f723594" * 2
# Any other encoder sees the whole sentence.
CONTEXTS = {"gpt": "left", "glove": "none", "bert+static": "none"}
POSITIONS = ["det", "subject", "verb"]
SWAPS = {"methods": ["whole"]}
# The share of each message, by layer, head, sender and receiver.
ROUTE = {
    (5, 3, "subject", "verb"): 40,
    (2, 7, "subject", "det"): 25,
    (6, 0, "det", "verb"): 20,
    (5, 1, "rest", "verb"): -8,
    (4, 2, "verb", "verb"): 4,
    (1, 1, "subject", "verb"): 2,
}


def make_task(test=67, labels=("singular", "plural"), word="noun", conditions=None, predicts=False, real_text=False):
    """Matched pairs of "The {subject} {verb} today.", with 20 lemmas in each split."""
    rows = [(split, n) for split, count in (("train", 80), ("test", test)) for n in range(count)]
    lemmas = [f"{word}{n % 20 + 20 * (split == 'test')}" for split, n in rows]
    columns = {"split": [split for split, _ in rows], "label": [labels[n % 2] for _, n in rows], "target_lemma": lemmas}
    columns["target_group"] = lemmas
    if conditions:
        columns["condition"] = [conditions[n // 20 % 2] for _, n in rows]
    if predicts:
        columns |= {
            key: [("is", "are")[(n + shift) % 2] for _, n in rows] for shift, key in enumerate(("expected", "foil"))
        }
        columns["pair"] = [f"{split}{n // 2}" for split, n in rows]
        if test % 2:
            columns["pair"][-1] = ""
    texts = [f"The {lemma} {split}ed{n // 2} today." for lemma, (split, n) in zip(lemmas, rows, strict=True)]
    return Task(
        Sentences(texts, POSITIONS, np.tile([0, 1, 2], (len(rows), 1)), columns), ["subject"], real_text=real_text
    )


def with_folds(task, folds):
    """The same sentences, with every lemma tested in one of so many folds."""
    columns = task.sentences.columns
    columns["fold"] = [str(int(lemma.removeprefix("noun")) // 2 % folds) for lemma in columns["target_lemma"]]
    columns["split"] = ["test" if fold == "0" else "train" for fold in columns["fold"]]
    return task


def make_runs(name, task, encoder, wrong_words, layer=0, classifier="linear"):
    """Two runs, or one a fold. At each position they miss so many of 20 lemmas, or with None always give one answer."""
    labels = task.labels[task.tested]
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
        | {"context": CONTEXTS.get(encoder, "both")},
        "accuracy": {position: 100 * (own == labels).mean() for position, own in answers.items()},
        "predictions": {position: pack_predictions(own) for position, own in answers.items()},
    }
    if task.fold_count == 1:
        return [run | {"run": number} for number in range(2)]
    return [
        with_answers(run, {position: own[rows] for position, own in answers.items()}, labels[rows])
        | {"run": fold, "fold": fold, "folds": task.fold_count}
        for fold, rows in enumerate(task.test_folds == np.arange(task.fold_count)[:, None])
    ]


def make_route(task, read, shares=ROUTE, together=(40, 65, 75, 90), control_holds=True, **changes):
    """A record in which each message has its share, in percent, and the circuits of 1, 2, 3 and 5 have `together`."""
    rng, rows = np.random.default_rng(0), task.tested.sum()
    full, messages = rng.normal(8, 1, rows), [Message(*each) for each in shares]

    def effects(percents):
        noise = rng.normal(size=(rows, len(percents)))
        return (np.outer(full, percents) / 100 + 0.2 * (noise - noise.mean(axis=0))).astype(np.float32)

    fields = {
        "read": read,
        "end": "verb",
        "positions": POSITIONS,
        "layers": 6,
        "heads": 8,
        "before": full / 2,
        "full": full,
        "messages": messages,
        "effect": effects(list(shares.values())),
        "can_matter": [True] * len(shares),
        "circuits": [[each for each in messages if each.sender != "all"]],
        "sizes": [1, 2, 3, 5, 10, 20, 50][: len(together)],
        "circuit_effect": effects(together),
        "random_effect": effects([1] * len(together)),
        "controls": [Control("whole_head", 1, "verb", 0, 0 if control_holds else 1, control_holds)],
    }
    return RouteEffects(**fields | changes)


def model(**settings):
    """The definition of a language model."""
    return {"kind": "transformers", "model": "makers/model", "layers": [0]} | settings


def dataset(task, **settings):
    """The config's entry for a planted task."""
    entry = {"file": "planted.csv", "real_text": task.real_text}
    if task.sentences.positions:
        entry |= {"positions": {"det": 0, "subject": 1, "verb": 2}, "target": "subject"}
    return entry | settings


class Planted:
    """A results folder with these runs and tasks. A task is a dataset, except subject_number and the treebanks.

    `given` has the tables that do not follow from runs and effects. A control fails in the tasks that are `broken`.
    `behaviors` has records by task, in place of the usual one, and `traced` those of routes.
    `settings` go into the config. A test may change `tables` before it calls `write`.
    """

    def __init__(self, folder, tasks, runs, given=None, broken=(), behaviors=None, traced=None, **settings):
        self.folder, self.tasks, self.tables, self.behaviors = folder, tasks, {}, behaviors or {}
        self._write_config(runs, settings)
        for name, task in tasks.items():
            write_sentences(task.sentences, folder / f"sentences/{name}.tsv")
        self.results = Results(folder)
        self._write_runs(runs)
        for name, encoder in self.results.design.behavior_receipts:
            layer = max((run["layer"] for run in runs if (run["task"], run["encoder"]) == (name, encoder)), default=0)
            self._write_model(name, encoder, layer, control_holds=name not in broken)
        for (name, _), receipt in self.results.design.route_receipts.items():
            self._write_records(receipt, traced[name])
        self._write_figures()
        # The table of use is made from others.
        for name in sorted(self.results.design.tables, key=lambda name: name == "use"):
            self.tables[name] = given[name] if name in (given or {}) else self._make_table(name)
            write_table(self.tables[name], self.results.design.tables[name])

    def write(self):
        """Write the tables as they are now and then the report, and return the page's path."""
        for name, path in self.results.design.tables.items():
            write_table(self.tables[name], path)
        write_report(Results(self.folder))
        return self.folder / "report.html"

    def _write_config(self, runs, settings):
        encoders = list(dict.fromkeys(run["encoder"] for run in runs if "+" not in run["encoder"])) or ["bert"]
        definitions = {name: model(title=name) for name in encoders if "@" not in name} | {"glove": {"title": "glove"}}
        defined = ["subject_number", *settings.get("treebanks", ())]
        datasets = {name: dataset(task) for name, task in self.tasks.items() if name not in defined}
        settings = {
            "seed": 7,
            "tasks": list(self.tasks),
            "encoders": encoders,
            "classifiers": list(dict.fromkeys(run["classifier"] for run in runs)) or ["linear"],
            **settings,
            "datasets": datasets | settings.get("datasets", {}),
            "encoder_definitions": definitions | settings.get("encoder_definitions", {}),
        }
        release = settings.pop("release", None)
        record = {
            "format_version": CONFIG_FORMAT,
            "config": load_config(settings).model_dump() | {"release": release},
            "predicting_tasks": [name for name, task in self.tasks.items() if task.sentences.scored],
            "counted_tasks": list(settings.get("treebanks", ())),
        }
        write_json(self.folder / "config.json", record)

    def _write_runs(self, runs):
        design = self.results.design
        files = {receipt: [] for receipt in design.probe_receipts(design.config.probed_tasks, encoders=design.encoders)}
        for number, run in enumerate(runs):
            (receipt,) = design.probe_receipts([run["task"]], [run["classifier"]], [run["encoder"]])
            files[receipt].append(self.folder / f"probes/{number}.json")
            write_run(files[receipt][-1], run)
        for receipt, own in files.items():
            write_receipt(receipt, own)

    def _write_model(self, name, encoder, layer, control_holds):
        """The model is wrong on two lemmas. A swap reverses its answer at the subject, and does nothing elsewhere."""
        task, design = self.tasks[name], self.results.design
        rng, rows = np.random.default_rng(0), np.arange(task.tested.sum())
        tested = np.where(rows % 20 < 2, -1 - rows / 100, 4).astype(np.float32)
        behavior = self.behaviors.get(name, Behavior(np.r_[np.ones((~task.tested).sum(), np.float32), tested]))
        self._write_records(design.behavior_receipts[name, encoder], [behavior])
        write_table(list_behavior(task.sentences, behavior), self.folder / f"behavior/{name}/{encoder}.tsv")
        if design.config.interventions.methods:
            change = np.array([0, 7, 0.1]) + rng.normal(size=(len(rows), 3)) * [0, 0.5, 0.5]
            control = Control("other_word", 0, "verb", 0, 0 if control_holds else 1, control_holds)
            swap = Effects("whole", layer, POSITIONS, tested, change, controls=[control])
            self._write_records(design.effects_receipts[name, encoder], [Controls([]), *self._at_sites(swap)])

    def _at_sites(self, swap):
        """A sublayer has the subject's effect at the verb. Any group has half of the subject's."""
        settings = self.results.config.interventions
        for site in settings.sites:
            yield replace(swap, site=site, effect=swap.effect if site == "residual" else swap.effect[:, [0, 2, 1]])
            for name, positions in settings.together.items():
                yield replace(swap, site=site, positions=[name], together=positions, effect=swap.effect[:, 1:2] / 2)

    def _write_records(self, receipt, records):
        files = [receipt.with_suffix(f".{number}.npz") for number in range(len(records))]
        for file, record in zip(files, records, strict=True):
            write_record(file, record, "planted")
        write_receipt(receipt, files)

    def _write_figures(self):
        for drawing in Drawings(self.results.design):
            caption = f"Accuracy for {MARKUP}." if drawing.path == "fig1" else f"A figure of the kind {drawing.kind}."
            contents = {"png": _picture("png"), "pdf": _picture("pdf"), "tsv": b"x\n1\n", "txt": caption.encode()}
            (self.folder / drawing.path).parent.mkdir(parents=True, exist_ok=True)
            for suffix, content in contents.items():
                (self.folder / f"{drawing.path}.{suffix}").write_bytes(content)

    def _make_table(self, name):
        results = self.results
        if name == "audit":
            return pd.concat([audit(task, results.task(task), {}) for task in results.config.probed_tasks])
        if name == "controls":
            return check_controls(results.selected_probes)
        if name == "members":
            return pd.DataFrame({"encoder": results.design.series_members, "weights": results.design.series_members})
        return make_table(results, name)


@cache
def _picture(file_format):
    figure, file = Figure(figsize=(6.3, 1)), io.BytesIO()
    figure.text(0.5, 0.5, "a figure")
    figure.savefig(file, format=file_format, dpi=300)
    return file.getvalue()


def _transfer(summary, source, target):
    table = summary[summary.task == target].reset_index(drop=True)
    table.insert(0, "trained_on", source)
    return table.assign(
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


def _matches(task):
    rows = [
        ("searched", "sentences", 2000, None),
        ("matched", "target words", 1260, None),
        ("dropped", "its sentence is on the other side", 13, "a.conllu, line 12"),
        ("dropped", "the labels are balanced", 1100, "a.conllu, line 12"),
        ("kept", "train", 80, None),
        ("kept", "test", 67, None),
    ]
    return pd.DataFrame([(task, *row) for row in rows], columns=["task", "outcome", "reason", "count", "example"])


def whole_study(folder):
    """Every kind of table, a task that fails its checks, and markup wherever a user can write any."""
    tasks = {
        "agreement": make_task(conditions=["match", "near - far"], predicts=True),
        "markup": make_task(400, (MARKUP, "=SUM(A1)"), MARKUP, conditions=[MARKUP, "plain"]),
        "treebank": make_task(real_text=True),
    }
    runs = [
        *make_runs("agreement", tasks["agreement"], "bert", (None, 0, None), 0, "mlp1024"),
        *make_runs("agreement", tasks["agreement"], "bert", (2, 0, 1), 2, "mlp1024"),
        *make_runs("agreement", tasks["agreement"], "bert", (3, 0, 2), 2, "linear"),
        *make_runs("agreement", tasks["agreement"], "gpt", (None, 0, 9), 2, "mlp1024"),
        *make_runs("markup", tasks["markup"], "gpt", (1, 0, 1), 2, "mlp1024"),
        *make_runs("treebank", tasks["treebank"], "bert", (9, 0, 0), 2, "mlp1024"),
        *make_runs("treebank", tasks["treebank"], "bert+static", (9, 0, 10), 0, "mlp1024"),
    ]
    cell = {"task": "agreement", "encoder": "bert", "layer": 0, "classifier": "mlp1024", "position": "det", "runs": 3}
    given = {
        "matches": _matches("treebank"),
        "transfer": pd.DataFrame(),  # It is set below, from the summary.
        "transfer_sentences": pd.DataFrame([{"trained_on": "agreement", "task": "treebank", "kept": 64}]),
        **{name: pd.DataFrame([cell | dict.fromkeys(each.columns, 1.5)]) for name, each in MEASURES.items()},
        **{name: read_results(ROOT / f"docs/results/{name}.tsv") for name in ("comparison", "ablation", "claims")},
    }
    words = {"det": {"head": "subject"}, "subject": {"head": "verb"}, "verb": {"upos": "VERB"}}
    study = Planted(
        folder,
        tasks,
        runs,
        given,
        datasets={
            "agreement": dataset(tasks["agreement"], feature="number", figure="fig1"),
            "markup": dataset(tasks["markup"], feature=f"{MARKUP}!", figure="fig1"),
        },
        treebanks={"treebank": {"file": "a.conllu", "words": words, "target": "subject", "label": "Number"}},
        encoders=["bert", "gpt", "glove"],
        encoder_definitions={
            "bert": model(title="BERT", layers=[2]),
            "gpt": model(title="GPT", layers=[2]),
            "glove": {"title": MARKUP},
        },
        interventions=SWAPS,
        release="authors",
        analysis={
            "conditions": True,
            "chance_test": True,
            "baselines": ["majority"],
            "comparisons": [
                {"encoder": ["bert", "gpt"]},
                {"condition": ["match", "near - far"]},
                {"position": ["subject", "verb"], "method": "whole"},
            ],
            "transfer": [{"train": "agreement", "test": ["treebank"]}],
            "folds": 5,
            "selectivity": True,
            "description_length": True,
        },
    )
    study.tables["transfer"] = _transfer(study.tables["summary"], "agreement", "treebank")
    return study
