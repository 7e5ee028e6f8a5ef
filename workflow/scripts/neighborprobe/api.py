"""The library for notebooks. Whatever loads a model or trains needs the `models` extra."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.analysis.behavior_tables import list_behavior, tabulate_behavior
from neighborprobe.analysis.intervention_tables import list_effects, tabulate_controls, tabulate_effects
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.route_tables import tabulate_circuits, tabulate_route_controls, tabulate_routes
from neighborprobe.analysis.saved_probes import SavedProbes
from neighborprobe.analysis.task import Task
from neighborprobe.config import Config, load_config
from neighborprobe.encoders.base import open_encoder, select_layers, width_of
from neighborprobe.encoders.input_checks import screen_rows, warn_of_merged_words
from neighborprobe.errors import InputError
from neighborprobe.probe.fitted import FittedProbe, fit_one_probe, probe_accuracies
from neighborprobe.scheduling.launch import run_study
from neighborprobe.stimuli.datasets import read_frame
from neighborprobe.stimuli.sources import task_sentences
from neighborprobe.stimuli.treebanks import TreebankSearch
from neighborprobe.storage.effects import Effects, read_record
from neighborprobe.storage.embeddings import read_attributes, read_positions, read_vectors
from neighborprobe.storage.sentences import Sentences, words_of
from neighborprobe.storage.spelling import clean_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from neighborprobe.interventions.language_model import LanguageModel

logger = logging.getLogger(__name__)

Vectors = dict[str, NDArray[np.float32]]


class Store(NamedTuple):
    vectors: Vectors  # for each position: (sentences, width)
    attributes: dict[str, Any]


class RouteTables(NamedTuple):
    routes: pd.DataFrame  # the rows of routes.tsv
    circuits: pd.DataFrame  # those of circuits.tsv
    controls: pd.DataFrame  # those of checks/routes.tsv


def run(config: Mapping[str, Any] | str | Path, arguments: Sequence[str] = (), *, quiet: bool = False) -> Path:
    """Run a study as `neighborprobe run` does, in another process, and return its results folder.

    `config` holds the settings, or names their file. `arguments` go to Snakemake, such as targets or "--cores=4".
    """
    return run_study(config, arguments, quiet)


def embed(
    texts: Sequence[str],
    positions: Mapping[str, int | Sequence[int]],
    encoder: str | Mapping[str, Any] = "bert",
    device: str = "auto",
) -> dict[int, Vectors]:
    """Vectors by layer and position, each of shape (sentences, width).

    `positions` gives each probed word's index from 0, for all sentences or for each. `encoder` is a built-in
    name, or a definition as under `encoder_definitions`.
    """
    config = _configure(encoder, device)
    if isinstance(texts, str) or not isinstance(positions, Mapping):
        raise InputError("Give a list of sentences and named positions, as in embed(['The owl slept.'], {'noun': 1}).")
    texts = list(map(clean_text, texts))
    if not texts or not positions:
        raise InputError("Embedding needs at least one sentence and one position.")
    indices = np.column_stack([_word_indices(name, index, len(texts)) for name, index in positions.items()])
    for text, row in zip(texts, indices, strict=True):
        if not 0 <= row.min() <= row.max() < len(words_of(text)):
            raise InputError(f"{text!r} has the words 0 to {len(words_of(text)) - 1}, so not all of {row.tolist()}.")
    (name,), definition = config.encoders, _local_definition(config)
    model = open_encoder(definition, device)
    layers = select_layers(model, definition["layers"], name)
    warn_of_merged_words(name, model, (word for text in texts for word in words_of(text)))
    found = {
        layer: np.empty((len(positions), len(texts), width_of(model, layer)), dtype=np.float32) for layer in layers
    }
    for batch in model.embed(Sentences(list(texts), list(positions), indices, {}), layers):
        for layer in layers:
            found[layer][:, batch.rows] = batch.vectors[layer].swapaxes(0, 1)
    return {layer: dict(zip(positions, vectors, strict=True)) for layer, vectors in found.items()}


def open_store(path: str | Path) -> Store:
    """Read one `embeddings/{encoder}/layer-{L}/{task}.h5` whole."""
    return Store({name: read_vectors(path, name) for name in read_positions(path)}, read_attributes(path))


def probe(
    train_vectors: np.ndarray,
    train_labels: Sequence[Any],
    test_vectors: np.ndarray,
    test_labels: Sequence[Any],
    *,
    classifier: str = "mlp1024",
    schedule: str = "adaptive",
    runs: int = 5,
    seed: int = 0,
    device: str = "auto",
) -> NDArray[np.float64]:
    """Train `runs` probes, and return each one's test accuracy in percent."""
    config = _training(classifier, schedule, runs, device)
    return probe_accuracies(config, seed, (train_vectors, train_labels), (test_vectors, test_labels))


def fit_probe(
    vectors: np.ndarray,
    labels: Sequence[Any],
    *,
    classifier: str = "mlp1024",
    schedule: str = "adaptive",
    seed: int = 0,
    device: str = "auto",
) -> FittedProbe:
    """Train one probe: the first of those that `probe` trains."""
    return fit_one_probe(_training(classifier, schedule, 1, device), seed, vectors, labels)


def load_probe(
    outdir: str | Path,
    task: str,
    encoder: str | None = None,
    *,
    layer: int | None = None,
    classifier: str | None = None,
    position: str | None = None,
    run: int = 0,
) -> FittedProbe:
    """One probe of a finished study. What the study has only one of may be left out.

    With cross-validation, run n was tested on fold n modulo their number, and has seen the words of all other folds.
    Unless the study had `keep_probes`, it is trained again from its seed, with a warning if it then answers otherwise.
    """
    wanted = {"encoder": encoder, "layer": layer, "classifier": classifier, "position": position, "run": run}
    return SavedProbes(Results(outdir), task).probe(wanted)


def load_predictions(
    outdir: str | Path,
    task: str,
    encoder: str | Sequence[str] | None = None,
    *,
    layer: int | Sequence[int] | None = None,
    classifier: str | Sequence[str] | None = None,
    position: str | Sequence[str] | None = None,
    run: int | Sequence[int] | None = None,
) -> pd.DataFrame:
    """What each probe of a finished study `predicted` for the sentences of its fold, with the table's columns.

    What is left out is not narrowed down. A cell's accuracy in summary.tsv is 100 times the mean, over its sentences,
    of each one's mean of `correct`.
    """
    wanted = {"encoder": encoder, "layer": layer, "classifier": classifier, "position": position, "run": run}
    return SavedProbes(Results(outdir), task).predictions(wanted)


def behavior(
    task: str | pd.DataFrame,
    encoder: str | Mapping[str, Any] = "bert",
    *,
    cross_validate: bool = True,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Each row's `log_odds` of its expected word against its foil, or of its good sentence against the bad one.

    `task` is the name of a task, or a table with the columns sentence, expected and foil, or sentence_good and
    sentence_bad. A suite gives each item's verdicts. `settings` holds keys of the config, such as `sentences` or
    `datasets`. `cross_validate=False` gives a named task the paper's single split.
    """
    from neighborprobe.interventions.intervene import Experiment

    config = _configure(encoder, device, settings, task, cross_validate=cross_validate)
    own, model = _task_and_model(config, task, {}, None)
    name = model.name
    found = Experiment(model, own.sentences, config.interventions, config.seed).behavior()
    title = task if isinstance(task, str) else "table"
    tabulate_behavior({title: own}, {(title, name): found})  # for its warnings
    return list_behavior(own.sentences, found)


def intervene(
    task: str | pd.DataFrame,
    encoder: str | Mapping[str, Any] = "bert",
    methods: Sequence[str] = ("whole",),
    *,
    positions: Mapping[str, int | str] | None = None,
    target: str | None = None,
    layers: Sequence[int] | str | None = None,
    per_sentence: bool = False,
    cross_validate: bool = True,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """The rows of interventions.tsv or, with `per_sentence`, each test sentence's effects.

    A table is read like a dataset. It needs `positions` and, for swaps, the column pair. It keeps its own split.
    A named task is tested in all its folds or, with `cross_validate=False`, on the paper's single split.
    """
    from neighborprobe.interventions.intervene import Experiment

    settings = dict(settings or {})
    settings["interventions"] = {**settings.get("interventions", {}), "methods": methods}
    config = _configure(encoder, device, settings, task, layers, cross_validate)
    if not config.interventions.methods or not (isinstance(task, str) or positions):
        raise InputError("Intervening needs at least one method and, for a table, `positions`.")
    own, model = _task_and_model(config, task, positions or {}, target)
    name = model.name
    experiment = Experiment(model, own.sentences, config.interventions, config.seed)
    effects = list(experiment.effects(config.interventions.methods, model.intervened_layers))
    title = task if isinstance(task, str) else "table"
    scores, controls = experiment.behavior(), experiment.controls()
    tabulate_behavior({title: own}, {(title, name): scores})  # these two are for their warnings
    tabulate_controls(title, name, [controls, *effects])
    table = tabulate_effects(title, own, name, effects, scores, [controls, *effects], config.interventions)
    return list_effects(own.sentences, effects) if per_sentence else table


def routes(
    task: str | pd.DataFrame,
    encoder: str | Mapping[str, Any] = "bert",
    read: str | Sequence[str] = "answer",
    *,
    positions: Mapping[str, int | str] | None = None,
    target: str | None = None,
    messages: int = 50,
    heads: bool = False,
    cross_validate: bool = True,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> RouteTables:
    """Which attention heads carry a task's label from word to word: the tables `routes`, `circuits` and `controls`.

    `read` is "answer" for the model's own log-odds, or a position for those of a linear probe there, or several of
    these. A table is read as by `intervene`. Probes and circuits need its columns label and split too.
    """
    from neighborprobe.routes.trace import RouteExperiment

    settings = dict(settings or {})
    settings["routes"] = {**settings.get("routes", {}), "read": read, "messages": messages, "heads": heads}
    config = _configure(encoder, device, settings, task, cross_validate=cross_validate)
    if not config.routes.read or not (isinstance(task, str) or positions):
        raise InputError("Tracing routes needs something to `read` and, for a table, `positions`.")
    if isinstance(task, str) and not config.may_have_pairs(task):
        raise InputError(f"Tracing routes needs matched pairs, which {task} lacks. Take a task such as subject_number.")
    own, model = _task_and_model(config, task, positions or {}, target)
    title = task if isinstance(task, str) else "table"
    experiment = RouteExperiment(model, own, title, config.routes, config.probe_settings("linear"), config.seed)
    records = experiment.routes()
    return RouteTables(
        tabulate_routes(title, own, model.name, records),
        tabulate_circuits(title, own, model.name, records),
        tabulate_route_controls(title, own, model.name, records),
    )


def load_effects(outdir: str | Path, task: str, encoder: str) -> pd.DataFrame:
    """Each test sentence's effects in a finished run, as `intervene` gives them with `per_sentence`."""
    results = Results(outdir)
    return list_effects(results.sentences(task), results.effects(task, encoder))


def open_effects(path: str | Path) -> Effects:
    """Read one file of `effects/{task}/{encoder}/{method}/` whole, with what was fitted."""
    return read_record(path, Effects)


def load_results(outdir: str | Path, table: str = "summary") -> pd.DataFrame:
    """Read a table under `outdir`, such as "summary", "checks/audit" or "sentences/verb_tense"."""
    return Results(outdir).table(table)


def figure(outdir: str | Path, name: str, *, title: str | None = None, **settings: Any) -> "Figure":
    """A figure of a finished run, such as "fig1" or "layers/subject_number", as a matplotlib object.

    `settings` are keys of `figure_settings`. A built-in figure has its numbers as `data`, and a `caption`.
    """
    from neighborprobe.figures.figure import redraw_figure

    return redraw_figure(outdir, name, title, settings)


def _word_indices(position: str, given: Any, sentences: int) -> NDArray[np.int64]:
    """A position's index in each sentence, from one index for all or one for each."""
    indices = list(given) if isinstance(given, Iterable) else [given] * sentences
    if len(indices) != sentences or not all(isinstance(i, Integral) and not isinstance(i, bool) for i in indices):
        raise InputError(
            f"The position {position!r} needs one index, or one for each of {sentences} sentences, as whole numbers. "
            "Give several words a name each, as in {'first': 0, 'second': 1}."
        )
    return np.array(indices, dtype=np.int64)


def _training(classifier: str, schedule: str, runs: int, device: str) -> Config:
    return load_config(
        {"classifiers": [classifier], "training": {"schedule": schedule}, "runs": runs, "device": device}
    )


def _configure(
    encoder: str | Mapping[str, Any],
    device: str,
    settings: Mapping[str, Any] | None = None,
    task: str | pd.DataFrame | None = None,
    layers: Sequence[int] | str | None = None,
    cross_validate: bool = True,
) -> Config:
    """Return the config that selects just this encoder, and the task if it has a name."""
    settings = dict(settings or {})
    if not cross_validate:
        settings["cross_validate"] = False
    name, own = (encoder, {}) if isinstance(encoder, str) else ("encoder", dict(encoder))
    definitions = dict(settings.get("encoder_definitions", {}))
    if own := own | ({} if layers is None else {"layers": layers}):
        definitions[name] = {**definitions.get(name, {}), **own}
    chosen = {"tasks": [task]} if isinstance(task, str) else {}
    config = load_config(settings | chosen | {"encoders": [name], "encoder_definitions": definitions, "device": device})
    if len(config.encoders) > 1:
        raise InputError(
            f"This takes one model, and '{name}' is a series. Name a member, such as {config.encoders[0]}."
        )
    return config


def _local_definition(config: Config) -> dict[str, Any]:
    """Download the selected encoder if need be, and return its definition with local paths."""
    from neighborprobe.encoders.download import fetch_weights

    (name,) = config.encoders
    definition = config.encoder_definitions[name].model_dump()
    return definition | fetch_weights(name, definition).paths


def _task_and_model(
    config: Config, task: str | pd.DataFrame, positions: Mapping[str, int | str], target: str | None
) -> "tuple[Task, LanguageModel]":
    """Read a task, and then open the model. As in a run, a treebank does without what the model cannot read."""
    from neighborprobe.interventions.language_model import LanguageModel

    def open_model() -> LanguageModel:
        return LanguageModel(_local_definition(config), config.device, config.encoders[0])

    if not isinstance(task, str):
        return Task(read_frame(pd.DataFrame(task), positions, target), [target] if target else []), open_model()
    if task not in config.treebanks:
        return Task(task_sentences(config, task), config.revealing_positions(task)), open_model()
    search = TreebankSearch(config.treebanks[task])
    candidates, model = search.candidates(), open_model()
    unreadable = screen_rows(model.name, model.encoder, candidates, config.skip_unreadable)
    sentences = search.choose(config.seed, unreadable, config.folding(task))
    search.tally.warn(task, "A run's checks/matches.tsv")
    return Task(sentences, config.revealing_positions(task)), model
