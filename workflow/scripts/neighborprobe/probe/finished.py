"""The probes of a finished study: their answers, and the probes themselves."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.config.fields import unknown
from neighborprobe.errors import InputError
from neighborprobe.formats import runs, store
from neighborprobe.formats.files import file_digest
from neighborprobe.formats.results import read_results
from neighborprobe.formats.sentences import read_sentences
from neighborprobe.formats.weights import Weights, has_weights, read_weights
from neighborprobe.probe.fitted import FittedProbe
from neighborprobe.probe.prober import Prober

logger = logging.getLogger(__name__)

KEYS = ["task", "encoder", "layer", "classifier", "position", "run"]
KEEP = "Run the study with `keep_probes: true` to keep the probes themselves."


class FinishedTask:
    """Only the runs behind summary.tsv count: the folder also keeps those of earlier configs, for other sentences."""

    def __init__(self, outdir: str | Path, task: str) -> None:
        self.outdir = Path(outdir).expanduser()
        if not (summary := self.outdir / "summary.tsv").is_file():
            raise InputError(f"There is no {summary}. Run the whole study first, or check `outdir`.")
        cells = _select(read_results(summary), {"task": task})
        cells = cells.loc[cells.index.repeat(cells.runs)]
        self._runs = cells.assign(run=cells.groupby(level=0).cumcount())[KEYS].reset_index(drop=True)
        self.table = self.outdir / f"sentences/{task}.tsv"
        if not self.table.is_file():
            raise InputError(f"There is no {self.table}. Run the study again.")
        self.sentences = read_sentences(self.table)
        self.test_rows = np.flatnonzero(self.sentences.column("split") != "train")
        self._test_labels = self.sentences.column("label")[self.test_rows]
        first = self._store(self._runs.iloc[0])
        if first.exists() and store.read_attributes(first)["sentences_sha256"] != file_digest(self.table):
            raise self._changed()

    def predictions(self, wanted: dict[str, Any]) -> pd.DataFrame:
        """A row for each of the `wanted` runs and each test sentence that has its position."""
        chosen = _select(self._runs, wanted)
        words = np.array([self.sentences.probed_words(row) for row in self.test_rows.tolist()], dtype=np.object_)
        parts = []
        for path, positions in chosen.groupby(chosen.apply(self._run_file, axis=1), sort=False):
            run = runs.read_run(path)
            for number, position in positions.position.items():
                answers = self._answers(run, position)
                has = answers != runs.NO_ANSWER
                said = np.array(run["labels"], dtype=object)[answers[has]]
                own_words = words[has, self.sentences.positions.index(position)]
                parts.append((np.full(has.sum(), number), self.test_rows[has], own_words, said))
        numbers, rows, word, predicted = map(np.concatenate, zip(*parts, strict=True))
        correct = predicted == self.sentences.column("label").astype(object)[rows]
        own = chosen.loc[numbers].reset_index(drop=True)
        own = own.assign(row=rows, word=word, predicted=predicted, correct=correct)
        return own.join(read_results(self.table).iloc[rows].reset_index(drop=True), rsuffix="_of_sentence")

    def probe(self, wanted: dict[str, Any]) -> FittedProbe:
        chosen = _select(self._runs, wanted)
        for key in KEYS:
            if len(found := chosen[key].unique()) > 1:
                raise InputError(f"The study has several such probes. Give one {key}: {', '.join(map(str, found))}.")
        cell = chosen.iloc[0]
        path = self._run_file(cell)
        run = runs.read_run(path)
        if has_weights(path, run, cell.position):
            weights = read_weights(path, run, cell.position)
        else:
            weights = self._repeat(cell, run)
        return FittedProbe(cell.classifier, np.array(run["labels"]), weights, not run["settings"]["hidden"])

    def _repeat(self, cell: pd.Series, run: dict[str, Any]) -> Weights:
        """Train the probe again from its seed, and say if it answers otherwise."""
        path, vectors = self._run_file(cell), self._store(cell)
        if not vectors.is_file() or not self._is_source(vectors, run):
            raise InputError(f"The probe of {path} was not kept, nor were its vectors, {vectors}. {KEEP}")
        if not find_spec("torch"):
            raise InputError(f"The probe of {path} was not kept, and training it needs the `models` extra. {KEEP}")
        stored = self._answers(run, cell.position)
        training = dict(run["settings"])
        device = "cpu" if training.pop("device") == "cpu" else "auto"
        # Where this machine has no bfloat16, float32 comes closest.
        training["precision"] = training["precision"].replace("bfloat16", "auto")
        prober = Prober(cell.classifier, training, run["seed"], device, code="", threads=1)
        probes, (answers,) = prober.fitter(self.sentences, vectors, cell.position)([run])
        if differing := int((answers != stored).sum()):
            logger.warning(
                f"The probe of {path} at '{cell.position}' was trained again from its seed, and answers {differing} of "
                f"{int((stored != runs.NO_ANSWER).sum())} test sentences otherwise. Training repeats exactly only with "
                f"the same machine and versions of neighborprobe and PyTorch. {KEEP}"
            )
        return next(probes.weights())

    def _is_source(self, vectors: Path, run: dict[str, Any]) -> bool:
        """With `keep_embeddings: false`, a store that is there comes from an earlier run."""
        source = store.read_attributes(vectors)
        embeddings = runs.embeddings_of(source)
        is_same = all(embeddings[key] == run["embeddings"][key] for key in ("revision", "settings"))
        return is_same and source["sentences_sha256"] == file_digest(self.table)

    def _answers(self, run: dict[str, Any], position: str) -> NDArray[np.int64]:
        answers = runs.predicted_numbers(run, position)
        labels = pd.Index(run["labels"]).get_indexer(self._test_labels)
        fits = len(answers) == len(labels) and labels.min() >= 0
        if not fits or not np.isclose(runs.score(answers, labels), run["accuracy"][position]):
            raise self._changed()
        return answers

    def _changed(self) -> InputError:
        return InputError(f"{self.table} is not the table on which the probes were tested. Run the study again.")

    def _store(self, cell: pd.Series) -> Path:
        return self.outdir / f"embeddings/{cell.encoder}/layer-{cell.layer}/{cell.task}.h5"

    def _run_file(self, cell: pd.Series) -> Path:
        folder = f"probes/{cell.task}/{cell.encoder}/layer-{cell.layer}/{cell.classifier}"
        return self.outdir / folder / f"run-{cell.run}.json"


def _select(table: pd.DataFrame, wanted: dict[str, Any]) -> pd.DataFrame:
    """`wanted` has for each column one value, several, or None for all."""
    for key, values in wanted.items():
        if values is not None:
            values, present = list(map(str, np.ravel(values))), table[key].astype(str)
            for value in sorted(set(values) - set(present)) if values else [""]:
                raise InputError(f"In summary.tsv: {unknown(key, value, present.unique())}")
            table = table[present.isin(values)]
    return table
