"""One interface to the three kinds of task: generated from the lexicon, read from a dataset, or found in a treebank.

A dry run imports this, so the code that makes sentences is imported only when it is needed. What the config alone says
of a task, such as its positions and its target, is asked of `Config`.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neighborprobe.config import Config
from neighborprobe.config.release import fetched_files, release_folder
from neighborprobe.config.tasks import Folding
from neighborprobe.errors import InputError
from neighborprobe.registry import INPUT_FORMATS
from neighborprobe.stimuli.readers import has_expected_column, has_whole_sentences, lexicon_file, may_have_span_column

if TYPE_CHECKING:
    from neighborprobe.stimuli.tallies import Tally
    from neighborprobe.storage.sentences import Scored, Sentences

MOST_NAMED_FILES = 6


class TaskSource(ABC):
    """Where the sentences of one task come from. Making one opens no file."""

    stage: str  # the script that writes the sentence table
    settings: dict[str, Any]  # what that script is told, as plain values
    description: str  # where the sentences are from, for the report; it names no folder
    code: tuple[str, ...] = ()  # the registered code that reads the files, as "module:name"
    is_generated = False
    scored: "Scored | None" = None  # what `Sentences.scored` will say of the table
    may_have_spans = False  # whether words may be probed by their characters, and so touch their neighbours
    always_counts_rows = False  # whether it has a tally even if no encoder tries its rows

    def __init__(self, config: Config, task: str) -> None:
        self.config, self.task = config, task

    @property
    def has_expected_words(self) -> bool:
        """Whether the sentence table will have the columns expected, foil and pair."""
        return self.scored == "answers"

    @property
    @abstractmethod
    def files(self) -> list[Path]:
        """The user's files that decide the sentences. A missing one is an error."""

    @abstractmethod
    def make_sentences(self) -> "tuple[Sentences, Tally | None]":
        """Return the table that the workflow would make if every encoder can read it, and its tally if it has one."""

    def _existing(self, section: str, paths: list[str]) -> list[Path]:
        for path in map(Path, paths):
            if not path.is_file() and path not in fetched_files(self.config.release, self.config.outdir):
                is_pattern = section == "datasets" and "*" in str(path)
                cause = "no file matches the pattern" if is_pattern else "there is no file"
                raise InputError(f"Config: {section}.{self.task}: {cause} {path.absolute()}")
        return list(map(Path, paths))


class GeneratedSource(TaskSource):
    stage = "generate_sentences"
    description = "generated from templates and a lexicon"
    is_generated = True

    def __init__(self, config: Config, task: str) -> None:
        super().__init__(config, task)
        self.recipe = config.recipe(task)
        self.settings = {"recipes": [self.recipe.model_dump()], "lexicon": config.lexicon}
        self.scored = "answers" if self.recipe.predicts else None

    @property
    def files(self) -> list[Path]:
        tables = [str(slot.table) for each in self.recipe.templates.values() for slot in each.drawn_slots.values()]
        return sorted({lexicon_file(self.config.lexicon, table) for table in dict.fromkeys(tables)})

    def make_sentences(self) -> "tuple[Sentences, None]":
        from neighborprobe.stimuli.lexicon import load_lexicon
        from neighborprobe.stimuli.templates import generate_sentences

        return generate_sentences(self.recipe, load_lexicon(self.config.lexicon, [self.recipe])), None


class DatasetSource(TaskSource):
    stage = "import_dataset"

    def __init__(self, config: Config, task: str) -> None:
        super().__init__(config, task)
        self.dataset = config.datasets[task]
        self.settings = {"dataset": self.dataset.source, "seed": config.seed, "folding": _plain(config.folding(task))}
        paths = self.dataset.files
        if not self.dataset.is_probed:
            # These may go into the table, and a pattern does not show them.
            self.settings["file_names"] = [Path(path).name for path in paths]
        formats = set(map(self.dataset.format_of, paths))
        self.code = tuple(each.code for name, each in INPUT_FORMATS.items() if name in formats)
        self.description = f"read from {_file_names(paths)}"
        if config.release and Path(paths[0]).is_relative_to(release_folder(config.release, config.outdir)):
            self.description = "taken from the authors' release"

    @property
    def files(self) -> list[Path]:
        return self._existing("datasets", self.dataset.files)

    # These two open the file, so they wait until they are asked for.
    @cached_property
    def scored(self) -> "Scored | None":  # type: ignore[override]
        if self.dataset.is_suite:
            return "regions"
        if self.dataset.format == "causalgym":
            return "answers"
        try:
            path = self.dataset.files[0]
            if has_whole_sentences(path, self.dataset):
                return "sentences"
            return "answers" if has_expected_column(path, self.dataset) else None
        except InputError:
            # The file is yet to be fetched, or its import will say what is wrong with it.
            return None if self.dataset.positions else "answers"

    @cached_property
    def may_have_spans(self) -> bool:  # type: ignore[override]
        if not self.dataset.positions or self.has_expected_words:
            return False
        try:
            return may_have_span_column(self.dataset.files[0], self.dataset)
        except InputError:
            return False

    def make_sentences(self) -> "tuple[Sentences, None]":
        from neighborprobe.stimuli.datasets import load_dataset

        return load_dataset(self.dataset, self.config.seed, self.config.folding(self.task)), None


class TreebankSource(TaskSource):
    stage = "search_treebank"
    always_counts_rows = True
    may_have_spans = True

    def __init__(self, config: Config, task: str) -> None:
        super().__init__(config, task)
        self.treebank = config.treebanks[task]
        self.settings = {"treebank": self.treebank.source, "seed": config.seed, "folding": _plain(config.folding(task))}
        self.scored = "answers" if self.treebank.predicts else None
        self.description = f"found by a pattern in the treebank {_file_names(self.treebank.files)}"

    @property
    def files(self) -> list[Path]:
        return self._existing("treebanks", self.treebank.files)

    def make_sentences(self) -> "tuple[Sentences, Tally]":
        from neighborprobe.stimuli.treebanks import TreebankSearch

        search = TreebankSearch(self.treebank)
        return search.choose(self.config.seed, folding=self.config.folding(self.task)), search.tally


def task_source(config: Config, task: str) -> TaskSource:
    """Return a task's source. A dataset or treebank takes the place of a generated task of its name."""
    if task in config.treebanks:
        return TreebankSource(config, task)
    if task in config.datasets:
        return DatasetSource(config, task)
    return GeneratedSource(config, task)


def task_sentences(config: Config, task: str) -> "Sentences":
    """Return the sentences that the workflow would make, if every encoder can read them."""
    return task_source(config, task).make_sentences()[0]


def folding_of(settings: dict[str, Any]) -> Folding | None:
    """Return how a job's settings say that its dataset or treebank is cross-validated."""
    return Folding(**settings["folding"]) if settings["folding"] else None


def _plain(folding: Folding | None) -> dict[str, Any] | None:
    return folding._asdict() if folding else None


def _file_names(paths: list[str]) -> str:
    names = list(dict.fromkeys(Path(path).name for path in paths))
    if len(names) > MOST_NAMED_FILES:
        return f"{len(names)} files, from {names[0]} to {names[-1]}"
    return ", ".join(names)
