"""The whole config of a study, and what it says of each task."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from neighborprobe.config.analysis import Analysis
from neighborprobe.config.datasets import Dataset
from neighborprobe.config.encoders import EncoderDefinition, member_name
from neighborprobe.config.fields import (
    MAX_LABELS,
    Count,
    Index,
    Name,
    Precision,
    Section,
    Selection,
    Subset,
    TextEncoding,
    check_known,
)
from neighborprobe.config.interventions import Interventions
from neighborprobe.config.release import TASKS as RELEASED_TASKS
from neighborprobe.config.release import Replication
from neighborprobe.config.routes import Routes
from neighborprobe.config.tasks import (
    USUAL_FOLDS,
    Folding,
    Layout,
    SentenceRecipe,
    Sizes,
    TaskDefinition,
    Template,
    neighbours,
)
from neighborprobe.config.treebanks import Treebank

# Widths of the hidden layers. The first that is selected goes into the paper's figures.
CLASSIFIERS = {"mlp1024": (1024,), "mlp20x3": (20, 20, 20), "mlp1024x3": (1024, 1024, 1024), "linear": ()}
PAPER_FIGURES = ("fig1", "fig2", "fig3", "fig4", "fig5")
# In inches, of an ACL page.
WIDTHS = {"one_column": 3.03, "two_columns": 6.3}


def _refuse_braces(path: str) -> str:
    if "{" in path or "}" in path:
        raise ValueError(f"Snakemake takes the braces in '{path}' for a wildcard. Choose another name, or link to it")
    return path


class Training(Section):
    schedule: Literal["adaptive", "minibatch", "authors"] = "adaptive"
    """How probes are trained: `adaptive` is the fast one, `minibatch` takes 10 epochs, and `authors` 1,000 full-batch
    steps."""
    relu_on_logits: bool = False
    """The authors' code has one. It kills many runs."""
    precision: Precision = "float32"
    """`bfloat16` is refused where the hardware lacks it; `auto` takes it where it exists."""


class FigureSettings(Section):
    interval: Literal["auto", "words", "runs"] = "auto"
    """The interval of accuracies. `auto` is the one over words, unless `analysis.word_intervals` is off. `runs`
    gives the paper's."""
    width: Literal["one_column", "two_columns"] | Annotated[float, Field(ge=2.5, le=20)] = "two_columns"
    """3.03 or 6.3 inches, as on an ACL page, or a number of inches. The type keeps its size."""
    format: Selection[Literal["pdf", "png", "svg"]] = ["pdf", "png"]
    """PDF and PNG are always written, because the report holds them. `svg` is written beside them."""
    layers: Literal["curves", "bars"] = "curves"
    """How an encoder's several layers are drawn."""
    titles: bool = True
    """`false` leaves out the headings, for a paper that has captions."""
    encoder_order: Subset[str] = []
    """The encoders that come first. The rest follow in the order of `encoders`."""
    encoder_names: dict[str, str] = {}
    """Names in place of the encoders' titles. Baselines, such as `bert+random`, can be named too."""
    condition_order: Subset[str] = []
    """The conditions that come first. The rest follow in the order of the test sentences."""
    condition_names: dict[str, str] = {}
    """Names in place of the conditions' own."""
    position_names: dict[str, str] = {}
    """Names in place of the positions' own."""

    @property
    def inches(self) -> float:
        return WIDTHS[self.width] if isinstance(self.width, str) else self.width

    def check_names(self, encoders: Collection[str], positions: Collection[str]) -> None:
        """Refuse unknown encoders and positions. Conditions are known only once the sentences have been read."""
        check_known("encoder", self.encoder_order, encoders, "encoder_order: ")
        check_known("encoder", self.encoder_names, encoders, "encoder_names: ")
        check_known("position", self.position_names, positions, "position_names: ")


class Config(Section):
    outdir: Annotated[str, Field(min_length=1), AfterValidator(_refuse_braces)]
    """Where the results go. Snakemake cannot write to a path with braces."""
    seed: Index
    """Decides the sentences and every run."""
    runs: Annotated[Count, Field(le=10_000)]
    """Probes for each task, encoder, layer, classifier and position. They take turns to test the folds, so it takes as
    many runs as folds, five by default, to test every word."""
    cross_validate: bool = True
    """Tests every target word, each with the runs of its own fold. `false` gives the paper's single split."""
    device: Literal["auto", "cpu", "cuda"]
    """`auto` takes CUDA if a GPU is visible."""
    keep_probes: bool = False
    """Saves every probe's weights for `api.load_probe`: about 3 MB each for `mlp1024` on BERT, 10 kB for `linear`."""
    keep_embeddings: bool = True
    """`false` deletes each store once all that needs it is done. More runs or measures then embed again."""
    lexicon: str
    """A folder of word lists; by default the built-in one."""
    lexicon_encoding: TextEncoding = "utf-8"
    """The encoding of word lists without a byte-order mark, such as `windows-1252` for Excel's plain CSV."""
    sentences: Sizes
    """How many sentences each generated task has."""
    target_words: Annotated[Count, Field(ge=4)]
    """For each task, shared equally among its labels."""
    context_words: Count
    """For each other slot of a sentence."""
    identity_words: Annotated[Count, Field(ge=2, le=MAX_LABELS)]
    """The k of the k-way identity tasks."""
    tasks: Selection[Name]
    """The tasks, datasets and treebanks to run; by default the paper's 21."""
    encoders: Selection[Name]
    """The entries of `encoder_definitions` to run. `bert_static` and `gpt2` are defined too."""
    classifiers: Selection[Name]
    """Any of `mlp1024`, `mlp20x3`, `mlp1024x3` and `linear`. The first of these that is selected goes into the paper's
    figures."""
    training: Training
    """How probes are trained."""
    analysis: Analysis
    """Further measures. None changes the paper's figures."""
    interventions: Interventions = Interventions()
    """Swaps and erasures, for each task that has expected words. Behavior is scored without them."""
    routes: Routes = Routes()
    """Which attention heads carry the label from word to word, in each task that has matched pairs."""
    encoder_definitions: dict[Name, EncoderDefinition]
    """Encoders by name. An entry with a built-in name changes that encoder."""
    datasets: dict[Name, Dataset]
    """Ready-made sentences by name, to be selected under `tasks`. One with the name of a built-in task replaces it."""
    treebanks: dict[Name, Treebank] = {}
    """Patterns to find in CoNLL-U files by name, to be selected under `tasks`."""
    skip_unreadable: bool = False
    """Leaves out, for all encoders alike, the rows of datasets and treebanks that a selected encoder cannot read."""
    templates: dict[Name, Template]
    """Sentence patterns by name. The paper's are in `resources/tasks.yaml`."""
    task_definitions: dict[Name, TaskDefinition]
    """Generated tasks by name. The paper's are in `resources/tasks.yaml`."""
    release: str | None
    """The authors' repository, as a folder or the URL of its archive. With it, their sentences replace ours, and the
    results are compared with theirs."""
    replication: Replication
    """What is run and compared when `release` is set."""
    figure_titles: dict[Name, str]
    """The heading of each figure, by the name of a figure or a task. A key such as `layers.NAME` is for one kind."""
    figure_settings: FigureSettings = FigureSettings()
    """How figures are drawn. A change trains nothing again."""

    @model_validator(mode="after")
    def check_selections(self) -> "Config":
        if shared := self.datasets.keys() & self.treebanks.keys():
            raise ValueError(f"'{min(shared)}' names both a dataset and a treebank. Rename one")
        check_known("task", self.tasks, [*self.task_definitions, *self.datasets, *self.treebanks], "tasks: ")
        check_known("encoder", self.encoders, self.encoder_definitions, "encoders: ")
        check_known("classifier", self.classifiers, CLASSIFIERS, "classifiers: ")
        if self.skip_unreadable and self.encoders_without_kept_weights:
            raise ValueError("`skip_unreadable` needs all encoders at the start, so it needs `keep_weights: true`")
        return self

    @property
    def series(self) -> dict[str, dict[str, str]]:
        """The selected members of each series that has any, each with its name within the series."""
        found: dict[str, dict[str, str]] = {}
        for name, definition in self.encoder_definitions.items():
            for label in definition.series.members if definition.series else ():
                if (member := member_name(name, label)) in self.encoders:
                    found.setdefault(name, {})[member] = label
        return found

    @property
    def encoders_without_kept_weights(self) -> list[str]:
        settings = {name: self.encoder_definitions[name].series for name in self.series}
        return [
            member for name, own in settings.items() if own and not own.keep_weights for member in self.series[name]
        ]

    @property
    def generated_tasks(self) -> list[str]:
        """Selected tasks that come from the lexicon. A dataset or treebank takes the place of a task of its name."""
        return [task for task in self.tasks if task not in self.datasets and task not in self.treebanks]

    @property
    def probed_tasks(self) -> list[str]:
        """The selected tasks, less the datasets that serve behavior alone."""
        return [task for task in self.tasks if task not in self.datasets or self.datasets[task].is_probed]

    def recipe(self, task: str) -> SentenceRecipe:
        """Return all that decides the sentences of a generated task."""
        definition = self.task_definitions[task]
        test_templates = definition.test_template or definition.template
        identity_words = definition.identity_words or self.identity_words
        return SentenceRecipe(
            name=task,
            templates={name: self._template(name, definition) for name in definition.template + test_templates},
            train_templates=definition.template,
            test_templates=test_templates,
            target=definition.target,
            by=definition.by,
            column=definition.column or definition.feature,
            labels=definition.labels or [],
            plausible=definition.plausible,
            sizes=self.sentences,
            target_words=identity_words if definition.by == "identity" else self.target_words,
            context_words=self.context_words,
            seed=self.seed,
            predicts=definition.predicts,
            lexicon_encoding=self.lexicon_encoding,
            folds=self._generated_folds(definition),
        )

    def _generated_folds(self, definition: TaskDefinition) -> int | None:
        """Return how many folds a generated task should have; None if it keeps a single split."""
        if not self.cross_validate:
            return None
        if definition.test_template is None:
            return self.analysis.folds or self.sentences.folds
        # Folds would mix templates that the task sets apart.
        return self.analysis.folds if set(definition.test_template) == set(definition.template) else None

    def folding(self, task: str) -> Folding | None:
        """Return how a dataset or treebank is cross-validated; None if the config shows that it keeps one split."""
        # A release is compared with what its authors found on their own split.
        replaces_split = bool(self.analysis.folds) and not (self.release and task in RELEASED_TASKS)
        source = self.treebanks.get(task) or self.datasets[task]
        if not self.cross_validate or not (source.file or replaces_split):
            return None
        return Folding(self.analysis.folds or USUAL_FOLDS, replaces_split)

    def _template(self, name: str, definition: TaskDefinition) -> Template:
        """Return a template with the changes that a task makes to its slots."""
        check_known("template", [name], self.templates)
        template = self.templates[name].model_dump()
        check_known("slot", definition.slots, template["slots"])
        for slot, changes in definition.slots.items():
            template["slots"][slot] |= changes
        return Template.model_validate(template)

    def probe_settings(self, classifier: str) -> dict[str, Any]:
        return self.training.model_dump() | {"hidden": list(CLASSIFIERS[classifier])}

    def layout(self, task: str) -> Layout:
        """Return which words of a task are probed, whatever its kind."""
        return (self.treebanks.get(task) or self.datasets.get(task) or self.recipe(task)).layout

    def positions(self, task: str) -> list[str]:
        return self.layout(task).positions

    @property
    def all_positions(self) -> list[str]:
        """The positions of all probed tasks, in alphabetical order."""
        return sorted({position for task in self.probed_tasks for position in self.positions(task)})

    def target(self, task: str) -> str | None:
        return self.layout(task).target

    def revealing_positions(self, task: str) -> list[str]:
        """Return the positions whose word may give the label away; none if the task has no target."""
        layout = self.layout(task)
        return [] if layout.target is None else [layout.target, *layout.reveals_label]

    def offsets(self, task: str) -> dict[str, int]:
        """Return the positions within the task's `reach` from left to right, with the target at 0; none without it."""
        if not (layout := self.layout(task)).reach:
            return {}
        offsets = neighbours(layout.reach) | {str(layout.target): 0}
        return dict(sorted(offsets.items(), key=lambda each: each[1]))

    def is_real_text(self, task: str) -> bool | None:
        """Return whether the task has no matched pairs, so that other words may give the label away.

        It is None if only the task's sentences can show that.
        """
        return self.datasets[task].is_real_text if task in self.datasets else task in self.treebanks

    def may_have_pairs(self, task: str) -> bool:
        """Whether a task may have matched pairs, as far as the config shows. Real text and identity tasks have none."""
        if task in self.generated_tasks:
            return self.task_definitions[task].by != "identity"
        return not self.is_real_text(task)

    def feature(self, task: str) -> str:
        """Return the text of a task's legend."""
        if task in self.treebanks:
            return self.treebanks[task].feature or self.treebanks[task].label
        return self._inherited(task, "feature")

    def _inherited(self, task: str, key: str) -> str:
        """Return a key of a task's entry, or else of the built-in task that it replaces, or else the task's name."""
        entries = self.treebanks.get(task), self.datasets.get(task), self.task_definitions.get(task)
        return next(filter(None, (getattr(entry, key, None) for entry in entries)), task)

    @property
    def figures(self) -> dict[str, list[str]]:
        """The selected tasks of each figure, in the order of their definitions."""
        figures: dict[str, list[str]] = {}
        probed = self.probed_tasks
        for task in self.task_definitions | self.datasets | self.treebanks:
            if task in probed:
                figures.setdefault(self._inherited(task, "figure"), []).append(task)
        return figures

    @property
    def main_classifier(self) -> str:
        return next(name for name in CLASSIFIERS if name in self.classifiers)

    def figure_file(self, figure: str, classifier: str) -> str:
        """Return a figure's path under `outdir`, without a suffix."""
        if classifier != self.main_classifier:
            return f"figures/{figure}-{classifier}"
        return figure if figure in PAPER_FIGURES else f"figures/{figure}"

    @property
    def encoder_titles(self) -> dict[str, str]:
        return {name: self.encoder_definitions[name].title or name for name in self.encoders}
