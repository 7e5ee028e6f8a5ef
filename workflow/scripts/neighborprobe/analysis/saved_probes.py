"""The probes of a finished study: their answers, and the probes themselves."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.results import Results
from neighborprobe.analysis.task import Task
from neighborprobe.config.fields import unknown_name_message
from neighborprobe.errors import InputError
from neighborprobe.probe.fitted import FittedProbe
from neighborprobe.probe.run_files import Prober
from neighborprobe.storage.embeddings import read_attributes
from neighborprobe.storage.files import file_digest
from neighborprobe.storage.runs import (
    NO_ANSWER,
    Weights,
    embeddings_of,
    fold_of,
    has_probe,
    has_weights,
    predicted_numbers,
    read_run,
    read_weights,
)

logger = logging.getLogger(__name__)

KEYS = ["task", "encoder", "layer", "classifier", "position", "run"]
KEEP = "Run the study with `keep_probes: true` to keep the probes themselves."


class SavedProbes:
    """The probes of one task of a finished study. They are found without the config.

    Only the runs behind summary.tsv count, since the folder also keeps those of earlier configs, for other sentences.
    The argument `wanted` has, for some of `KEYS`, one value, several, or None for all.
    """

    def __init__(self, results: Results, task: str) -> None:
        self.results, self.task = results, task
        if not (summary := results.outdir / "summary.tsv").is_file():
            raise InputError(f"There is no {summary}. Run the whole study first, or check `outdir`.")
        cells = _select(results.table("summary"), {"task": task})
        cells = cells.loc[cells.index.repeat(cells.runs)]
        self._runs = cells.assign(run=cells.groupby(level=0).cumcount())[KEYS].reset_index(drop=True)
        self.sentences, self._digest = results.sentences(task), file_digest(results.sentence_file(task))
        self._labelled = Task(self.sentences, revealing_positions=[])
        first = self._store(self._runs.iloc[0])
        if first.exists() and read_attributes(first)["sentences_sha256"] != self._digest:
            raise results.other_sentences(task, "probes were tested")

    def predictions(self, wanted: dict[str, Any]) -> pd.DataFrame:
        """Return a row for each of the `wanted` runs and each sentence of its fold that has its position."""
        chosen = _select(self._runs, wanted)
        words = np.array([self.sentences.probed_words(row) for row in range(len(self.sentences))], dtype=np.object_)
        parts = []
        for path, positions in chosen.groupby(chosen.apply(self._run_file, axis=1), sort=False):
            run = read_run(path)
            self._check(run)
            fold_rows = np.flatnonzero(self.sentences.folds == fold_of(run))
            for number, position in positions.position.items():
                answers = predicted_numbers(run, position)
                has = answers != NO_ANSWER
                said = np.array(run["labels"], dtype=object)[answers[has]]
                own_words = words[fold_rows[has], self.sentences.positions.index(position)]
                parts.append((np.full(has.sum(), number), fold_rows[has], own_words, said))
        numbers, rows, word, predicted = map(np.concatenate, zip(*parts, strict=True))
        correct = predicted == self.sentences.column("label").astype(object)[rows]
        own = chosen.loc[numbers].reset_index(drop=True)
        own = own.assign(row=rows, word=word, predicted=predicted, correct=correct)
        sentences = self.results.table(f"sentences/{self.task}")
        return own.join(sentences.iloc[rows].reset_index(drop=True), rsuffix="_of_sentence")

    def probe(self, wanted: dict[str, Any]) -> FittedProbe:
        """Return the one `wanted` probe. If its weights were not kept, it is trained again."""
        chosen = _select(self._runs, wanted)
        for key in KEYS:
            if len(found := chosen[key].unique()) > 1:
                raise InputError(f"The study has several such probes. Give one {key}: {', '.join(map(str, found))}.")
        cell = chosen.iloc[0]
        path = self._run_file(cell)
        run = read_run(path)
        if not has_probe(run, cell.position):
            raise InputError(
                f"{path} has no probe at '{cell.position}', since none of its training sentences has that word. "
                "Choose another `run`."
            )
        if has_weights(path, run, cell.position):
            weights = read_weights(path, run, cell.position)
        else:
            weights = self._repeat(cell, run)
        return FittedProbe(cell.classifier, np.array(run["labels"]), weights, not run["settings"]["hidden"])

    def _repeat(self, cell: pd.Series, run: dict[str, Any]) -> Weights:
        """Train the probe again from its seed, and warn if it answers otherwise."""
        path, vectors = self._run_file(cell), self._store(cell)
        if not vectors.is_file() or not self._is_source(vectors, run):
            raise InputError(f"The probe of {path} was not kept, nor were its vectors, {vectors}. {KEEP}")
        if not find_spec("torch"):
            raise InputError(f"The probe of {path} was not kept, and training it needs the `models` extra. {KEEP}")
        self._check(run)
        stored = predicted_numbers(run, cell.position)
        training = dict(run["settings"])
        device = "cpu" if training.pop("device") == "cpu" else "auto"
        # Where this machine has no bfloat16, float32 comes closest.
        training["precision"] = training["precision"].replace("bfloat16", "auto")
        prober = Prober(cell.classifier, training, run["seed"], device, code="")
        weights, answers = prober.repeat(self.sentences, vectors, run, cell.position)
        if differing := int((answers != stored).sum()):
            logger.warning(
                f"The probe of {path} at '{cell.position}' was trained again from its seed, and answers {differing} of "
                f"{int((stored != NO_ANSWER).sum())} test sentences otherwise. Training repeats exactly only with "
                f"the same machine and versions of neighborprobe and PyTorch. {KEEP}"
            )
        return weights

    def _is_source(self, vectors: Path, run: dict[str, Any]) -> bool:
        """Whether a run was trained on this store. With `keep_embeddings: false`, it may be an earlier study's."""
        source = read_attributes(vectors)
        embeddings = embeddings_of(source)
        is_same = all(embeddings[key] == run["embeddings"][key] for key in ("revision", "settings"))
        return is_same and source["sentences_sha256"] == self._digest

    def _check(self, run: dict[str, Any]) -> None:
        self.results.check_run(run, self._labelled)
        if run["labels"] != self._labelled.label_names.tolist():
            raise self.results.other_sentences(self.task, "probes were tested")

    def _store(self, cell: pd.Series) -> Path:
        return self.results.outdir / f"embeddings/{cell.encoder}/layer-{cell.layer}/{cell.task}.h5"

    def _run_file(self, cell: pd.Series) -> Path:
        folder = f"probes/{cell.task}/{cell.encoder}/layer-{cell.layer}/{cell.classifier}"
        return self.results.outdir / folder / f"run-{cell.run}.json"


def _select(table: pd.DataFrame, wanted: dict[str, Any]) -> pd.DataFrame:
    """Keep the rows that have the `wanted` values, and refuse a value that no row has."""
    for key, given in wanted.items():
        if given is None:
            continue
        # An empty list is refused like an unknown value.
        values, present = list(map(str, np.ravel(given))) or [""], table[key].astype(str)
        if missing := sorted(set(values) - set(present)):
            raise InputError(f"In summary.tsv: {unknown_name_message(key, missing[0], present.unique())}")
        table = table[present.isin(values)]
    return table
