"""The one place where encoder kinds, measures and figures are registered. See docs/development.md.

Code is named as "module:name" and imported on demand, because no environment has the libraries of all.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple


class EncoderKind(NamedTuple):
    code: str  # a class that follows `encoders.base.Encoder`; it is given the settings that it has parameters for
    environment: str  # a file of envs/, without its suffix
    # The type, default and description of each config key, for a kind with no class in config/encoders.py.
    settings: Mapping[str, tuple[Any, Any, str]] = {}
    is_network: bool = False  # whether it has layers above 0, and runs on a GPU
    has_head: bool = False  # whether it may predict words
    has_tokenizer: bool = False  # whether one of its tokens may hold parts of two words


class Measure(NamedTuple):
    code: str  # a function like those of analysis/measures.py
    columns: tuple[str, ...]
    description: str = ""  # of its switch under `analysis`, unless config/analysis.py declares that


class FigureKind(NamedTuple):
    code: str  # a function from a `figures.subject.Subject` to a matplotlib figure
    caption: str  # for a figure that brings none; {} stands for the tasks
    is_wanted: Callable[[Any, str], Any]  # takes the `scheduling.plan.Plan` and a task
    tables: tuple[str, ...] = ()  # the result tables that it reads, of those that the study has
    encoders: Callable[[Any], dict[str, str]] = lambda plan: plan.config.encoder_titles
    rule: str | None = None  # by default, draw_{kind}
    needs_probes: bool = True  # if not, it is also drawn for a task that serves behavior alone


ENCODER_KINDS = {
    "transformers": EncoderKind(
        "encoders.transformer:TransformerEncoder", "torch", is_network=True, has_head=True, has_tokenizer=True
    ),
    "input_embeddings": EncoderKind("encoders.transformer:InputEmbeddingEncoder", "torch", has_tokenizer=True),
    "elmo": EncoderKind("encoders.elmo:ElmoEncoder", "elmo", is_network=True),
    "word_vectors": EncoderKind("encoders.word_vectors:WordVectorEncoder", "tables"),
}

MEASURES = {
    "folds": Measure("analysis.measures:cross_validate", ("accuracy", "worst_fold", "best_fold")),
    "selectivity": Measure(
        "analysis.measures:selectivity",
        ("task_accuracy", "control_accuracy", "selectivity"),
        "Accuracy on the task minus accuracy on random labels for its words, in `selectivity.tsv`.",
    ),
    "description_length": Measure(
        "analysis.measures:description_length",
        ("kilobits", "compression", "prior_compression"),
        "The length of an online code for the training labels, in `description_length.tsv`.",
    ),
}

# The paper's figure, which is always drawn, and the only one that shows several tasks.
BARS = "bars"
# The replication's figure, which belongs to no task.
COMPARISON = "comparison"
FIGURE_KINDS = {
    "gain": FigureKind(
        "figures.gain:draw_gain",
        "gain over the context-free baseline for {}, with paired 95% intervals over words, on n test sentences.",
        lambda plan, task: task in plan.gain_baselines,
        tables=("summary",),
        encoders=lambda plan: {
            name: plan.config.encoder_titles[name] for own in plan.gain_baselines.values() for name in own
        },
    ),
    BARS: FigureKind(
        "figures.tasks:draw_features",
        "accuracy at each probed word for {}.",
        lambda plan, task: True,
        rule="draw_figure",
    ),
    "layers": FigureKind(
        "figures.layers:draw_layers",
        "accuracy by layer and probed word for {}.",
        lambda plan, task: plan.mapped_encoders,
        encoders=lambda plan: plan.with_few_members(plan.mapped_encoders),
        rule="draw_layer_map",
    ),
    "conditions": FigureKind(
        "figures.tasks:draw_by_condition",
        "accuracy in each condition of {}.",
        lambda plan, task: plan.config.analysis.conditions,
        tables=("conditions",),
    ),
    "use": FigureKind(
        "figures.use:draw_use",
        "probe accuracy beside the effect of each intervention, by layer and word, for {}.",
        lambda plan, task: "use" in plan.tables and task in plan.predicting_tasks,
        tables=("interventions", "use"),
        encoders=lambda plan: plan.with_few_members({n: plan.config.encoder_titles[n] for n in plan.language_models}),
    ),
    "series": FigureKind(
        "figures.series:draw_series",
        "accuracy, behavior and effect along each series of models, for {}.",
        lambda plan, task: plan.config.series,
        tables=("summary", "behavior", "interventions", "members"),
        needs_probes=False,
    ),
    COMPARISON: FigureKind(
        "figures.comparison:draw_replication",
        "published accuracies against ours.",
        lambda plan, task: False,
        tables=("comparison",),
    ),
}


def load(extension: EncoderKind | Measure | FigureKind) -> Any:
    module, _, name = extension.code.partition(":")
    return getattr(import_module(f"neighborprobe.{module}"), name)
