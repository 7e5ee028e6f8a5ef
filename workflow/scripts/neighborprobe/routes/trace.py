"""Trace the routes of one model on one task, and keep their files up to date."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neighborprobe.analysis.task import Mask, Task
from neighborprobe.config.fields import unknown_name_message
from neighborprobe.config.routes import ANSWER, RESERVED_POSITIONS, Routes
from neighborprobe.encoders.attention import count_heads
from neighborprobe.encoders.hooked_model import ATTENTION, HookedModel
from neighborprobe.errors import InputError
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.model_on_task import ModelOnTask
from neighborprobe.interventions.notes import note_rows
from neighborprobe.interventions.patching import DiskList
from neighborprobe.interventions.questions import NONE, RowIndices, TokenizedTask
from neighborprobe.reasons import Reason
from neighborprobe.routes.cases import Case, Swaps, TaskLayout
from neighborprobe.routes.circuits import (
    Circuits,
    Measured,
    all_heads,
    circuit_sizes,
    measure,
    progress,
    rank_messages,
    shuffle_messages,
)
from neighborprobe.routes.controls import check_routes
from neighborprobe.routes.pairs import matched_sources, spread_over_words
from neighborprobe.routes.probes import FoldProbes, train_probes
from neighborprobe.routes.readers import AnswerReader, ProbeReader
from neighborprobe.routes.swaps import Chunk, Swapper
from neighborprobe.storage.effects import write_record
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.routes import ALL, REST, Message, RouteEffects, join_routes
from neighborprobe.storage.sentences import read_sentences

# With a single split, as many training rows rank the messages as there are rows to measure them, or at least these.
FEWEST_RANKING_ROWS = 200
ReadAndLayer = tuple[str, int]


@dataclass
class _Read:
    """What is known of one read before any swap. Without a `swapper` it is not traced, and the `notes` say why.

    `sources` has each row's source, `usable` marks the rows that can be swapped, and `traced` those that are measured.
    """

    notes: list[str]
    swapper: Swapper | None = None
    probe_accuracy: float | None = None
    sources: RowIndices = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    usable: Mask = field(default_factory=lambda: np.zeros(0, dtype=bool))
    traced: Mask = field(default_factory=lambda: np.zeros(0, dtype=bool))


class RouteExperiment:
    """Traces the routes of one model on the task that is called `name`. It writes no file.

    `training` has the settings of linear probes. Whatever cannot be measured is left out, and the notes say why.
    """

    def __init__(
        self, model: LanguageModel, task: Task, name: str, settings: Routes, training: dict[str, Any], seed: int
    ) -> None:
        self.model, self.task, self.sentences, self.name = model, task, task.sentences, name
        self.settings, self.training, self.seed = settings, training, seed
        self._probed = [read for read in settings.read if read != ANSWER]
        self._refuse_bad_input()

    def check(self) -> list[str]:
        """Return the notes that are known before any long work. For that, the probes are trained."""
        return list(dict.fromkeys(note for read in self._reads.values() for note in read.notes))

    def routes(self) -> list[RouteEffects]:
        """Return a record for each read, with its heads if the settings ask for them."""
        records = [self.messages(read) for read in self.settings.read]
        if self.settings.heads:
            records += (record for _, record in self.heads(head_layers(self.model, self.settings.read)))
        return join_routes(records)

    def messages(self, read: str) -> RouteEffects:
        """Return the strongest messages, the circuits and the controls of one read."""
        own = self._reads[read]
        if not (swapper := own.swapper):
            return self._empty(read)
        overall, by_fold = self._rank(read, swapper)
        most, traced = self.settings.messages, np.flatnonzero(own.traced)
        sizes = circuit_sizes(min(most, *map(len, by_fold))) if by_fold else []
        folds = self.sentences.folds
        circuits = {row: self._circuits(read, swapper, row, by_fold[folds[row]]) for row in traced.tolist() if sizes}
        cases, swaps = self._cases(read, traced), overall[:most]
        controls = check_routes(swapper, cases, overall, self._layout.positions, read)
        with progress(f"{self.model.name} {self.name} messages to {read}", len(cases)) as bar:
            chunks = _counted(map(swapper.read, swapper.group(cases)), bar)
            measured = measure(swapper, chunks, len(self.sentences), swaps, circuits, sizes)
        record = replace(self._record(read, swaps, measured), sizes=sizes, controls=controls)
        if not by_fold:
            return replace(record, notes=[*record.notes, Reason.NO_ROWS_TO_CHOOSE.note()])
        return replace(record, circuits=[self._named(ranking[:most]) for ranking in by_fold])

    def heads(self, wanted: list[ReadAndLayer]) -> Iterator[tuple[ReadAndLayer, RouteEffects]]:
        """Yield each (read, layer) with the effects of that layer's heads at all positions, in any order.

        The probes of all reads are read off the same passes.
        """
        yield from (((read, layer), self._empty(read)) for read, layer in wanted if not self._reads[read].swapper)
        for reads in (self._probed, [ANSWER]):
            reads = [read for read in reads if read in dict(wanted) and self._reads[read].swapper]
            if reads:
                yield from self._shared_heads(reads, wanted)

    def _shared_heads(
        self, reads: list[str], wanted: list[ReadAndLayer]
    ) -> Iterator[tuple[ReadAndLayer, RouteEffects]]:
        swapper, rows = self._reads[reads[0]].swapper, len(self.sentences)
        assert swapper
        cases = [
            case._replace(score=number * rows + case.score)
            for number, read in enumerate(reads)
            for case in self._cases(read, np.flatnonzero(self._reads[read].traced))
        ]
        chunks = DiskList(map(swapper.read, swapper.group(cases)))
        layers = sorted({layer for read, layer in wanted if read in reads})
        with progress(f"{self.model.name} {self.name} heads", len(cases) * len(layers)) as bar:
            for layer in layers:
                swaps = all_heads(swapper, len(self._layout.positions), [layer])
                measured = measure(swapper, _counted(chunks, bar), len(reads) * rows, swaps)
                for number, read in enumerate(reads):
                    if (read, layer) in wanted:
                        own = measured.of_scores(slice(number * rows, (number + 1) * rows))
                        yield (read, layer), self._record(read, swaps, own)

    # What can be traced

    def _refuse_bad_input(self) -> None:
        sentences = self.sentences
        if reserved := set(RESERVED_POSITIONS).intersection(sentences.positions):
            raise InputError(
                f"{sentences.source}: routes use the name '{min(reserved)}' for something else. Rename that position."
            )
        if "label" not in sentences.columns or not sentences.positions:
            raise InputError(f"{sentences.source}: routes need a task with labels and `positions`.")
        if ANSWER in self.settings.read and sentences.scored != "answers":
            raise InputError(
                f"{sentences.source}: `routes.read` has `answer`, but the task has no expected words. Give it some, or "
                "name a position, at which a probe is read."
            )
        for read in self._probed:
            if read not in sentences.positions:
                message = unknown_name_message("position", read, sentences.positions)
                raise InputError(f"{sentences.source}: in `routes.read`, {message}")

    @cached_property
    def _layout(self) -> TaskLayout:
        return TaskLayout(self.sentences, self.model.encoder)

    @cached_property
    def _tokenized(self) -> TokenizedTask:
        return self.model.tokenize(self.sentences)

    @property
    def _first_model(self) -> HookedModel:
        """The model that is needed first. Probes are trained on the vectors of the one without a head."""
        if self._probed or self.model.why_no_behavior:
            return self.model.encoder.hooked_model
        return self.model.hooked_model

    @cached_property
    def _heads_in_layer(self) -> int | None:
        return count_heads(self._first_model, self.model.encoder.trial.sentences[0])

    @cached_property
    def _probes(self) -> dict[str, FoldProbes]:
        return train_probes(self.model, self.task, self.name, self._probed, self.training, self.seed)

    @cached_property
    def _reads(self) -> dict[str, _Read]:
        """Prepare every read. The probes come first, since the model with its head replaces the one that embeds."""
        if not self._heads_in_layer:
            return {read: _Read([Reason.CLOSED_ATTENTION.note()]) for read in self.settings.read}
        embeds_places = self._first_model.embeds_places
        reads = {read: self._prepare_probes(read, embeds_places) for read in self._probed}
        if ANSWER in self.settings.read:
            reads[ANSWER] = self._prepare_answer(embeds_places)
        return reads

    def _prepare_probes(self, read: str, embeds_places: bool) -> _Read:
        if self.model.probed_layer == 0:
            return _Read([Reason.NO_ATTENTION_BELOW.note(read=read)])
        usable = np.ones(len(self.sentences), dtype=bool)
        own = self._rows_of(read, matched_sources(self.task), self._layout.places[read], usable, embeds_places)
        if not own.traced.any():
            return own
        _, accuracy, why_unused = self._probes[read]
        if why_unused:
            return _Read([why_unused], probe_accuracy=accuracy)
        return replace(own, swapper=self._probe_swapper, probe_accuracy=accuracy)

    def _prepare_answer(self, embeds_places: bool) -> _Read:
        if self.model.why_no_behavior:
            return _Read([self.model.why_no_behavior])
        task = self._tokenized
        is_scored = np.array([answers is not None for answers in task.answers])
        own = self._rows_of(ANSWER, task.sources, np.array(task.blanks), is_scored, embeds_places)
        swapper = self._swapper(AnswerReader(self.model.runner(ATTENTION))) if own.traced.any() else None
        return replace(own, notes=task.notes + own.notes, swapper=swapper)

    def _rows_of(self, read: str, sources: RowIndices, places: RowIndices, usable: Mask, embeds_places: bool) -> _Read:
        """Find the rows that can be swapped, and count the test rows that cannot. `places` are where they are read."""
        layout, tested, notes = self._layout, self.sentences.tested, []
        faults = {
            Reason.UNTRACED_WITHOUT_PAIR: sources == NONE,
            Reason.UNTRACED_WITHOUT_WORD: (places == NONE) | (places[sources] == NONE),
            # A message from another place would bring that place along, which alone changes what is read.
            Reason.UNTRACED_UNALIGNED: layout.is_shifted(sources) & embeds_places,
        }
        for reason, is_faulty in faults.items():
            notes += note_rows(self.sentences, reason.note(read=read), np.flatnonzero(usable & is_faulty & tested))
            usable = usable & ~is_faulty
        traced = spread_over_words(self.task, usable & tested, self.settings.sentences, self.seed)
        tokens = np.array([ids[place] for ids, place in zip(layout.prompts, places, strict=True)])
        differing = np.flatnonzero(traced & (tokens != tokens[sources]))
        notes += note_rows(self.sentences, Reason.READ_WORD_DIFFERS.note(read=read), differing)
        if not traced.any():
            notes.append(Reason.NO_ROW_TO_TRACE.note(read=read))
        return _Read(notes, sources=sources, usable=usable, traced=traced)

    @cached_property
    def _probe_swapper(self) -> Swapper:
        # One copy of the weights serves both kinds of read.
        has_head = ANSWER in self.settings.read and not self.model.why_no_behavior
        runner = (self.model if has_head else self.model.without_head()).runner(ATTENTION)
        layers = torch.from_numpy(np.stack([self._probes[read].layers for read in self._probed])).flatten(0, 2)
        layers = layers.to(runner.device)
        return self._swapper(ProbeReader(runner, self.model.probed_layer, layers[:, :-1], layers[:, -1]))

    def _swapper(self, reader: AnswerReader | ProbeReader) -> Swapper:
        assert self._heads_in_layer
        return Swapper(reader, self._heads_in_layer, self.model.encoder.context == "left")

    def _cases(self, read: str, rows: RowIndices) -> list[Case]:
        if read == ANSWER:
            return list(self._layout.answer_cases(self._tokenized, rows))
        labels, sources, cases = self.task.labels, self._reads[read].sources, []
        # With a single split, a training row is read by the one probe that there is.
        probes = self._probed.index(read) * self.sentences.fold_count + self.sentences.folds.clip(min=0)
        first_outputs = probes * len(self.task.label_names)
        for row in rows.tolist():
            label, rival = (int(first_outputs[row] + labels[each]) for each in (row, sources[row]))
            cases.append(self._layout.probe_case(row, sources[row], read, label, rival))
        return cases

    # Choosing

    def _rank(self, read: str, swapper: Swapper) -> tuple[Swaps, list[Swaps]]:
        """Rank the messages for the table, and then once without each fold, if every fold leaves rows to do so.

        Every row's estimates are computed once, and count for all folds but its own. They come from that row's probe,
        which was trained on those other folds: a fold's words reach its ranking only through the probes' directions.
        """
        own, sentences = self._reads[read], self.sentences
        ranking_rows = own.traced
        if sentences.fold_count == 1:
            most = max(int(own.traced.sum()), FEWEST_RANKING_ROWS)
            ranking_rows = spread_over_words(self.task, own.usable & sentences.training_rows(0), most, self.seed)
        training = [sentences.training_rows(fold) for fold in range(sentences.fold_count)]
        by_fold = [ranking_rows & rows & rows[own.sources] for rows in training]
        choosers = np.array([ranking_rows, *by_fold] if all(rows.any() for rows in by_fold) else [own.traced])
        cases = self._cases(read, np.flatnonzero(choosers[0]))
        overall, *rankings = rank_messages(swapper, cases, choosers, f"{self.model.name} {self.name} ranking")
        return overall, rankings

    def _circuits(self, read: str, swapper: Swapper, row: int, ranking: Swaps) -> Circuits:
        """Return a row's circuits. Each pair has random messages of its own, so that no one draw decides their mean."""
        seed, most = derive_seed(self.seed, read, int(self.task.matched_sets[row])), self.settings.messages
        shuffled = shuffle_messages(swapper, len(self._layout.positions), ranking, seed)
        return Circuits(ranking[:most], shuffled[:most])

    # Records

    def _named(self, swaps: Swaps) -> list[Message]:
        names = [*self._layout.positions, REST, ALL]
        return [
            Message(layer, head, names[sender], names[receiver]) for layer, head, sender, receiver in swaps.tolist()
        ]

    def _record(self, read: str, swaps: Swaps, measured: Measured) -> RouteEffects:
        before, full, effect, circuit, random, can_matter = measured.of_scores(self.sentences.tested)
        end = self._layout.blank if read == ANSWER else read
        return replace(
            self._empty(read),
            end=self._layout.same_as.get(end, end),
            positions=self._layout.positions,
            same_as=self._layout.same_as,
            before=before,
            full=full,
            messages=self._named(swaps),
            effect=effect,
            can_matter=can_matter.any(axis=0).tolist(),
            circuit_effect=circuit,
            random_effect=random,
        )

    def _empty(self, read: str) -> RouteEffects:
        """Return the record of a read without any message."""
        notes, rows = self._reads[read].notes, int(self.sentences.tested.sum())
        unmeasured, no_columns = np.full(rows, np.nan, dtype=np.float32), np.zeros((rows, 0), dtype=np.float32)
        return RouteEffects(
            read=read,
            positions=self.sentences.positions,
            layers=top_layer(self.model, read),
            heads=self._heads_in_layer or 0,
            before=unmeasured,
            full=unmeasured,
            messages=[],
            effect=no_columns,
            can_matter=[],
            circuits=[],
            sizes=[],
            circuit_effect=no_columns,
            random_effect=no_columns,
            probe_accuracy=self._reads[read].probe_accuracy,
            notes=notes,
        )


def _counted(chunks: Iterable[Chunk], bar: Any) -> Iterator[Chunk]:
    for chunk in chunks:
        yield chunk
        bar.update(len(chunk.cases))


def top_layer(model: LanguageModel, read: str) -> int:
    """Return the layer in which a read takes its vectors."""
    return model.layers[-1] if read == ANSWER else model.probed_layer


def head_layers(model: LanguageModel, reads: Iterable[str]) -> list[ReadAndLayer]:
    """List each read with each layer whose heads can reach it."""
    return [(read, layer) for read in reads for layer in range(1, top_layer(model, read) + 1)]


@dataclass(frozen=True)
class Tracer(ModelOnTask):
    """Keeps the files of one encoder's routes on one task up to date, by running a `RouteExperiment`."""

    revealing_positions: list[str]
    settings: Routes
    training: dict[str, Any]  # from `Config.probe_settings`, for the classifier `linear`
    seed: int = 0

    @cached_property
    def experiment(self) -> RouteExperiment:
        task = Task(read_sentences(self.table), self.revealing_positions)
        experiment = RouteExperiment(self.model, task, self.table.stem, self.settings, self.training, self.seed)
        self.warn(experiment.check())
        return experiment

    def update(self, manifest: Manifest, folder: Path) -> list[Path]:
        """Make sure of each `{folder}/{read}/messages.npz` and, with heads, `heads-{layer}.npz`. Return their paths."""
        reads = {folder / read / "messages.npz": read for read in self.settings.read}
        digests = {path: self._fingerprint(read, "messages", self.settings.messages) for path, read in reads.items()}

        def trace_messages(stale: list[Path]) -> None:
            for path in stale:
                self._write(path, self.experiment.messages(reads[path]), digests[path])

        paths = manifest.refresh(dict(digests), trace_messages)
        if not self.settings.heads:
            return paths
        wanted = head_layers(self.model, self.settings.read)
        cells = {folder / read / f"heads-{layer}.npz": (read, layer) for read, layer in wanted}
        digests = {path: self._fingerprint(read, "heads", layer) for path, (read, layer) in cells.items()}

        def trace_heads(stale: list[Path]) -> None:
            path_of = {cells[path]: path for path in stale}
            for cell, record in self.experiment.heads(list(path_of)):
                self._write(path_of[cell], record, digests[path_of[cell]])

        return paths + manifest.refresh(digests, trace_heads)

    def _fingerprint(self, read: str, *parts: Any) -> str:
        probes = None if read == ANSWER else (self.model.probed_layer, self.training)
        return self.fingerprint(self.revealing_positions, self.settings.sentences, read, probes, self.seed, parts)

    def _write(self, path: Path, record: RouteEffects, digest: str) -> None:
        write_record(path, replace(record, about=self.about()), digest)
