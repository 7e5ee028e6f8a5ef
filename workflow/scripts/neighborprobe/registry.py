"""The one place where input formats, encoder kinds, measures and figures are registered. See docs/development.md.

Code is named as "module:name" and imported on demand, because no environment has the libraries of all.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple, Protocol


class InputFormat(NamedTuple):
    code: str  # a function from a path, a `config.datasets.Dataset` and the required columns to a DataFrame
    suffixes: tuple[str, ...] = ()  # of the files that have this format unless the config says otherwise
    keys: tuple[str, ...] = ()  # the keys of a dataset that only this format understands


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
    description: str = ""  # of its switch under `analysis`


class FigureKind(NamedTuple):
    code: str  # a function from (results, drawing, appearance) to a matplotlib figure; see figures/figure.py
    caption: str  # for a figure that brings none; {} stands for the tasks
    is_wanted: Callable[[Any, str], Any]  # takes the `config.design.Design` and a task
    tables: tuple[str, ...] = ()  # the result tables that it reads, of those that the study has
    encoders: Callable[[Any], dict[str, str]] = lambda design: design.config.encoder_titles  # those that it shows
    needs_probes: bool = True  # if not, it is also drawn for a task that serves behavior alone
    by_classifier: bool = True  # if not, it is drawn once, however many classifiers there are


INPUT_FORMATS = {
    "table": InputFormat("stimuli.readers:read_delimited", keys=("columns", "quoted")),
    "jsonl": InputFormat("stimuli.readers:read_json_lines", (".jsonl", ".ndjson")),
    "xlsx": InputFormat("stimuli.readers:read_workbook", (".xlsx", ".xlsm"), ("columns", "sheet")),
}

ENCODER_KINDS = {
    "transformers": EncoderKind(
        "encoders.transformer:TransformerEncoder", "torch", is_network=True, has_head=True, has_tokenizer=True
    ),
    "input_embeddings": EncoderKind("encoders.transformer:InputEmbeddingEncoder", "torch", has_tokenizer=True),
    "elmo": EncoderKind("encoders.elmo:ElmoEncoder", "elmo", is_network=True),
    "word_vectors": EncoderKind("encoders.word_vectors:WordVectorEncoder", "tables"),
}

MEASURES = {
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
GAIN = "gain"
FIGURE_KINDS = {
    GAIN: FigureKind(
        "figures.gain:draw_gain",
        "gain over the context-free baseline for {}, with paired 95% intervals over words, on n test sentences.",
        is_wanted=lambda design, task: task in design.gain_baselines,
        tables=("summary",),
        encoders=lambda design: {
            name: design.config.encoder_titles[name] for own in design.gain_baselines.values() for name in own
        },
    ),
    BARS: FigureKind(
        "figures.figure:draw_accuracies",
        "accuracy at each probed word for {}.",
        is_wanted=lambda design, task: True,
    ),
    "layers": FigureKind(
        "figures.heatmaps:draw_layers",
        "accuracy by layer and probed word for {}.",
        is_wanted=lambda design, task: design.multilayer_encoders,
        encoders=lambda design: design.with_few_members(design.multilayer_encoders),
    ),
    "conditions": FigureKind(
        "figures.figure:draw_conditions",
        "accuracy in each condition of {}.",
        is_wanted=lambda design, task: design.config.analysis.conditions,
        tables=("conditions",),
    ),
    "use": FigureKind(
        "figures.heatmaps:draw_use",
        "probe accuracy beside the effect of each intervention, by layer and word, for {}.",
        is_wanted=lambda design, task: "interventions" in design.tables and task in design.intervened_tasks,
        tables=("interventions", "use", "behavior"),
        encoders=lambda design: design.language_model_titles,
    ),
    "routes": FigureKind(
        "figures.routes:draw_routes",
        "the attention messages that carry the label from word to word, by layer, for {}.",
        is_wanted=lambda design, task: design.has_routes(task),
        tables=("routes", "circuits"),
        encoders=lambda design: design.language_model_titles,
        by_classifier=False,
    ),
    "heads": FigureKind(
        "figures.heads:draw_heads",
        "the effect of each attention head at each word, for {}.",
        is_wanted=lambda design, task: design.has_routes(task) and design.config.routes.heads,
        tables=("routes",),
        encoders=lambda design: design.language_model_titles,
        by_classifier=False,
    ),
    "behavior": FigureKind(
        "figures.behavior:draw_behavior",
        "each model's own accuracy in {}, in all and by condition.",
        is_wanted=lambda design, task: design.language_models and task not in design.config.probed_tasks,
        tables=("behavior_conditions", "behavior"),
        encoders=lambda design: design.language_model_titles,
        needs_probes=False,
    ),
    "regions": FigureKind(
        "figures.regions:draw_regions",
        "surprisal by region and condition in {}.",
        is_wanted=lambda design, task: design.language_models and task in design.suite_tasks,
        tables=("regions",),
        encoders=lambda design: design.language_model_titles,
        needs_probes=False,
    ),
    "series": FigureKind(
        "figures.series:draw_series",
        "accuracy, behavior and effect along each series of models, for {}.",
        is_wanted=lambda design, task: design.config.series,
        tables=("summary", "behavior", "behavior_conditions", "regions", "interventions", "members"),
        needs_probes=False,
    ),
    COMPARISON: FigureKind(
        "figures.replication:draw_comparison",
        "published accuracies against ours.",
        is_wanted=lambda design, task: False,
        tables=("comparison",),
    ),
}


class Extension(Protocol):
    @property
    def code(self) -> str: ...


def load(extension: Extension) -> Any:
    """Import and return the class or function that an entry names."""
    module, _, name = extension.code.partition(":")
    return getattr(import_module(f"neighborprobe.{module}"), name)
