"""The whole config, and what follows from it."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from neighborprobe.config.analysis import Analysis
from neighborprobe.config.datasets import Dataset
from neighborprobe.config.encoders import EncoderDefinition
from neighborprobe.config.fields import MAX_LABELS, Count, Encoding, Index, Name, Precision, Section, Selection, unknown
from neighborprobe.config.figures import FigureSettings
from neighborprobe.config.interventions import Interventions
from neighborprobe.config.protocols import Replication
from neighborprobe.config.series import member_name
from neighborprobe.config.tasks import SentenceRecipe, Sizes, TaskDefinition, Template
from neighborprobe.config.treebanks import Treebank
from neighborprobe.formats.layout import neighbours

# Widths of the hidden layers. The first that is selected goes into the paper's figures.
CLASSIFIERS = {"mlp1024": (1024,), "mlp20x3": (20, 20, 20), "mlp1024x3": (1024, 1024, 1024), "linear": ()}
PAPER_FIGURES = ("fig1", "fig2", "fig3", "fig4", "fig5")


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


class Config(Section):
    outdir: Annotated[str, Field(min_length=1), AfterValidator(_refuse_braces)]
    """Where the results go. Snakemake cannot write to a path with braces."""
    seed: Index
    """Decides the sentences and every run."""
    runs: Annotated[Count, Field(le=10_000)]
    """Probes for each task, encoder, layer, classifier and position."""
    device: Literal["auto", "cpu", "cuda"]
    """`auto` takes CUDA if a GPU is visible."""
    keep_probes: bool = False
    """Saves every probe's weights for `api.load_probe`: about 3 MB each for `mlp1024` on BERT, 10 kB for `linear`."""
    keep_embeddings: bool = True
    """`false` deletes each store once all that needs it is done. More runs or measures then embed again."""
    lexicon: str
    """A folder of word lists; by default the built-in one."""
    lexicon_encoding: Encoding = "utf-8"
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
    """The entries of `encoder_definitions` to run. `bert_static` is defined too."""
    classifiers: Selection[Name]
    """Any of `mlp1024`, `mlp20x3`, `mlp1024x3` and `linear`. The first of these that is selected goes into the paper's
    figures."""
    training: Training
    """How probes are trained."""
    analysis: Analysis
    """Further measures. None changes the paper's figures."""
    interventions: Interventions = Interventions()
    """Swaps and erasures, for each task that has expected words. Behavior is scored without them."""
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
        for name in sorted(self.datasets.keys() & self.treebanks.keys()):
            raise ValueError(f"'{name}' names both a dataset and a treebank. Rename one")
        for kind, selected, known in (
            ("task", self.tasks, [*self.task_definitions, *self.datasets, *self.treebanks]),
            ("encoder", self.encoders, list(self.encoder_definitions)),
            ("classifier", self.classifiers, list(CLASSIFIERS)),
        ):
            for name in selected:
                if name not in known:
                    raise ValueError(f"{kind}s: {unknown(kind, name, known)}")
        if self.skip_unreadable and self.encoders_without_kept_weights:
            raise ValueError("`skip_unreadable` needs all encoders at the start, so it needs `keep_weights: true`")
        return self

    @property
    def series(self) -> dict[str, dict[str, str]]:
        """The selected members of each series that has any, each with its name within the series."""
        members = {
            name: {
                member: label for label in own.series.members if (member := member_name(name, label)) in self.encoders
            }
            for name, own in self.encoder_definitions.items()
            if own.series
        }
        return {name: own for name, own in members.items() if own}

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

    def is_real_text(self, task: str) -> bool | None:
        """Whether the task has no matched pairs, so that other words may give the label away.

        None if only its sentences can show that.
        """
        if task not in self.datasets:
            return task in self.treebanks
        dataset = self.datasets[task]
        if dataset.real_text is None and (dataset.format == "causalgym" or not dataset.is_probed):
            return False
        return dataset.real_text

    def offsets(self, task: str) -> dict[str, int]:
        """The positions within the task's `reach` from left to right, with the target at 0. Empty without one."""
        if (entry := self.treebanks.get(task) or self.datasets.get(task)) is None or not entry.reach:
            return {}
        return dict(sorted((neighbours(entry.reach) | {str(entry.target): 0}).items(), key=lambda each: each[1]))

    def recipe(self, task: str) -> SentenceRecipe:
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
        )

    def _template(self, name: str, definition: TaskDefinition) -> Template:
        if name not in self.templates:
            raise ValueError(unknown("template", name, self.templates))
        template = self.templates[name].model_dump()
        for slot, changes in definition.slots.items():
            if slot not in template["slots"]:
                raise ValueError(unknown("slot", slot, template["slots"]))
            template["slots"][slot] |= changes
        return Template.model_validate(template)

    def probe_settings(self, classifier: str) -> dict[str, Any]:
        return self.training.model_dump() | {"hidden": list(CLASSIFIERS[classifier])}

    def positions(self, task: str) -> list[str]:
        if task in self.treebanks:
            return self.treebanks[task].positions
        return self.datasets[task].layout.names if task in self.datasets else self.recipe(task).positions

    def target(self, task: str) -> str | None:
        if task in self.treebanks:
            return self.treebanks[task].target
        return (self.datasets[task].layout if task in self.datasets else self.task_definitions[task]).target

    def telling_positions(self, task: str) -> list[str]:
        """Positions whose word may give the label away; none if the task has no target."""
        if (target := self.target(task)) is None:
            return []
        if task in self.treebanks:
            return [target, *self.treebanks[task].reveals_label]
        if task in self.datasets:
            return [target, *self.datasets[task].layout.reveals_label]
        slots = [slot for template in self.recipe(task).templates.values() for slot in template.slots.items()]
        return [target, *sorted({name for name, slot in slots if slot.reveals_label})]

    def feature(self, task: str) -> str:
        if task in self.treebanks:
            return self.treebanks[task].feature or self.treebanks[task].label
        return self._inherited(task, "feature")

    def _inherited(self, task: str, key: str) -> str:
        entries = self.treebanks.get(task), self.datasets.get(task), self.task_definitions.get(task)
        return next(filter(None, (getattr(entry, key, None) for entry in entries)), task)

    @property
    def figures(self) -> dict[str, list[str]]:
        """The selected tasks of each figure, in the order of their definitions."""
        figures: dict[str, list[str]] = {}
        for task in self.task_definitions | self.datasets | self.treebanks:
            if task in self.probed_tasks:
                figures.setdefault(self._inherited(task, "figure"), []).append(task)
        return figures

    @property
    def main_classifier(self) -> str:
        return next(name for name in CLASSIFIERS if name in self.classifiers)

    def figure_file(self, figure: str, classifier: str) -> str:
        """The path under `outdir`, without a suffix."""
        if classifier != self.main_classifier:
            return f"figures/{figure}-{classifier}"
        return figure if figure in PAPER_FIGURES else f"figures/{figure}"

    @property
    def encoder_titles(self) -> dict[str, str]:
        return {name: self.encoder_definitions[name].title or name for name in self.encoders}
