"""The table of stages: what the jobs of each script are told, and what else their results depend on.

A stage is a function from the plan and a job's wildcards to its `JobSpec`, which only describes the job. A job's
fingerprint is a digest of that and of its code, and a file whose job now has another fingerprint is made again. A
script that is not in the table reads `Results`, and depends on the whole config.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from neighborprobe.config import release
from neighborprobe.config.interventions import METHODS
from neighborprobe.errors import InputError
from neighborprobe.registry import ENCODER_KINDS, FIGURE_KINDS, MEASURES
from neighborprobe.replication.protocols import published_tables
from neighborprobe.scheduling.code_digests import code_digest
from neighborprobe.scheduling.plan import Plan
from neighborprobe.stimuli.sources import task_source
from neighborprobe.storage.files import CONFIG_FORMAT, file_digest, fingerprint

# Every run, and every dry run, reads the local weights that are no larger than this.
MOST_DIGESTED_BYTES = 1 << 24
_METHODS_CODE = tuple(method.code for method in METHODS.values())


@dataclass(frozen=True)
class JobSpec:
    """What one job is told, what its results depend on, and which code it runs."""

    # What the script is told. A change redoes the job.
    settings: dict[str, Any] = field(default_factory=dict)
    # Digests of what else the results depend on: the user's files, and the jobs that made the inputs.
    sources: list[Any] = field(default_factory=list)
    # What the script is also told, but changes no result.
    hints: dict[str, Any] = field(default_factory=dict)
    # A file of envs/, and the registered code that the script loads.
    environment: str = "tables"
    extensions: tuple[str, ...] = ()
    # Lists the stores, runs or effects that the job keeps, and for which it declares only a receipt.
    kept_files: Callable[[], Iterable[Path]] = list


@cache
def job_spec(plan: Plan, stage: str, **wildcards: str) -> JobSpec:
    if stage in STAGES:
        return STAGES[stage](plan, **wildcards)
    return JobSpec(sources=[_config_digest(plan)])


def job_code(plan: Plan, stage: str, **wildcards: str) -> str:
    """Return the digest of the code and the packages with which a job runs."""
    own = job_spec(plan, stage, **wildcards)
    return code_digest(own.environment, stage, *own.extensions)


@cache
def job_fingerprint(plan: Plan, stage: str, **wildcards: str) -> str:
    own = job_spec(plan, stage, **wildcards)
    # `fingerprint` would sort the keys, but the order of a template's slots or of a task's positions counts.
    return fingerprint(job_code(plan, stage, **wildcards), json.dumps(own.settings), own.sources)


def is_current(plan: Plan, made_by: dict[str, Any]) -> bool:
    """Whether a job, as the manifest describes it, had the fingerprint that the plan now gives it."""
    try:
        return bool(made_by["fingerprint"] == job_fingerprint(plan, made_by["stage"], **made_by["wildcards"]))
    except (KeyError, ValueError, TypeError, OSError, InputError):
        # The config no longer defines its task, encoder or figure, or another release had such a job.
        return False


def job_parameters(plan: Plan, stage: str, wildcards: dict[str, str], outputs: Iterable[str]) -> dict[str, Any]:
    """Return what `scheduling.job.running` takes, as plain values."""
    own = job_spec(plan, stage, **wildcards)
    return {
        "outdir": str(plan.out),
        "outputs": list(map(str, outputs)),
        "settings": own.settings | own.hints,
        "code": job_code(plan, stage, **wildcards),
        "made_by": {"stage": stage, "wildcards": wildcards, "fingerprint": job_fingerprint(plan, stage, **wildcards)},
    }


def check_markers(plan: Plan, encoder: str, tasks: Iterable[str]) -> list[Path]:
    """Return the empty files that say that the checks have passed for an encoder and these tasks, as they now are.

    Long jobs wait for these. If they waited for the checks' own files, each new encoder would rerun all the others.
    Snakemake's `ancient` is no way out: a job behind such an input is not rerun even when it is out of date.
    """
    folder = plan.out / "receipts/cleared" / encoder
    return [folder / f"{task}-{fingerprint(_encoder(plan, encoder), _sentences(plan, task))}" for task in tasks]


def all_check_markers(plan: Plan) -> list[Path]:
    return [path for encoder in plan.definitions for path in check_markers(plan, encoder, plan.config.tasks)]


# The config


def save_config_spec(plan: Plan) -> JobSpec:
    config = plan.config
    files = set().union(*plan.task_files.values())
    if config.release:
        files |= {*published_tables(config), *map(Path, config.replication.own_summaries)}
    record = {
        "format_version": CONFIG_FORMAT,
        "config": config.model_dump(),
        "predicting_tasks": plan.predicting_tasks,
        "counted_tasks": plan.filtered_tasks,
        "inputs": {str(path): _input_digest(plan, path) for path in sorted(files)},
        "local_weights": {name: _weight_marks(plan, name) for name in config.encoders},
        "code": code_of_kept_files(plan),
    }
    return JobSpec(settings=record, sources=[_sentences(plan, task) for task in config.tasks])


def code_of_kept_files(plan: Plan) -> dict[str, str]:
    """Return the digests of the code behind this study's stores, runs, effects and routes."""
    kinds = {definition.kind: ENCODER_KINDS[definition.kind] for definition in plan.encoders.values()}
    code = {name: code_digest(kind.environment, "embed_sentences", kind.code) for name, kind in kinds.items()}
    code["probing"] = code_digest("torch", "train_probes")
    if plan.predicting_tasks:
        code["interventions"] = code_digest("interventions", "intervene", *_METHODS_CODE)
    if plan.route_receipts:
        code["routes"] = code_digest("interventions", "trace_routes")
    return code


def _config_digest(plan: Plan) -> str:
    return job_fingerprint(plan, "save_config")


@cache
def _input_digest(plan: Plan, path: Path) -> str:
    if path in release.fetched_files(plan.config.release, plan.config.outdir):
        return str(plan.config.release)
    try:
        return file_digest(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def fetch_release_spec(plan: Plan) -> JobSpec:
    address = str(plan.config.release)
    return JobSpec({"address": address, "folder": str(release.release_folder(address, plan.config.outdir))})


# Sentences


def _sentences(plan: Plan, task: str) -> str:
    """Return the fingerprint of a task's sentence table."""
    return job_fingerprint(plan, task_source(plan.config, task).stage, task=task)


def generate_sentences_spec(plan: Plan, task: str = "") -> JobSpec:
    """Describe the job that generates the sentences of a task or, without one, of all generated tasks."""
    recipes, digests = [], []
    for name in [task] if task else plan.config.generated_tasks:
        own = list_candidates_spec(plan, name)
        recipes += own.settings["recipes"]
        digests += own.sources
    return JobSpec({"recipes": recipes, "lexicon": plan.config.lexicon}, digests)


def list_candidates_spec(plan: Plan, task: str) -> JobSpec:
    source = task_source(plan.config, task)
    return JobSpec(source.settings, [_input_digest(plan, path) for path in source.files], extensions=source.code)


def screen_candidates_spec(plan: Plan, task: str, encoder: str) -> JobSpec:
    settings = {"definition": plan.encoder_settings(encoder), "skip_unreadable": plan.config.skip_unreadable}
    sources = [job_fingerprint(plan, "list_candidates", task=task), _encoder(plan, encoder)]
    return JobSpec(settings, sources, **_code_of(plan, encoder))


def imported_task_spec(plan: Plan, task: str) -> JobSpec:
    """Describe the job that makes the table of a dataset or treebank. It depends on the encoders that try its rows."""
    candidates = list_candidates_spec(plan, task)
    encoders = plan.screening_encoders(task)
    screenings = [job_fingerprint(plan, "screen_candidates", task=task, encoder=name) for name in encoders]
    return replace(candidates, sources=candidates.sources + screenings)


def audit_sentences_spec(plan: Plan, batch: str) -> JobSpec:
    return JobSpec({"tasks": plan.batches[batch]}, [_config_digest(plan)])


# Encoders


def _code_of(plan: Plan, encoder: str) -> dict[str, Any]:
    return {"environment": plan.kind(encoder).environment, "extensions": (plan.kind(encoder).code,)}


@cache
def _encoder(plan: Plan, name: str) -> str:
    """Return a digest of an encoder's settings, local weights and code."""
    kind = plan.kind(name)
    code = code_digest(kind.environment, "embed_sentences", kind.code)
    return fingerprint(plan.encoder_settings(name), _weight_marks(plan, plan.base_encoder(name)), code)


@cache
def _weight_marks(plan: Plan, encoder: str) -> dict[str, str | list[int]]:
    """Return for each local file a value that changes with its content, even if its size and time are put back."""
    marks: dict[str, str | list[int]] = {}
    for path in plan.local_weights[encoder]:
        status = path.stat()
        if status.st_size <= MOST_DIGESTED_BYTES:
            marks[str(path)] = _input_digest(plan, path)
        else:
            # No program can set the time of the last change of status.
            marks[str(path)] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return marks


def size_weights_spec(plan: Plan) -> JobSpec:
    return JobSpec({"models": plan.hub_models, "temporary": plan.temporary_encoders})


def fetch_weights_spec(plan: Plan, encoder: str) -> JobSpec:
    # The message on a failed download names the encoders that can be had.
    selected = {name: plan.encoder_settings(name) for name in plan.kept_encoders}
    # The receipt has absolute paths, which lead elsewhere once the study is moved or copied.
    places = [str(path.absolute()) for path in plan.local_weights[encoder]]
    sources = [_weight_marks(plan, encoder), places]
    return JobSpec({"definition": plan.encoder_settings(encoder)}, sources, {"selected": selected})


def check_encoder_spec(plan: Plan, encoder: str) -> JobSpec:
    # Beside layers, an encoder may have a context-free baseline with stores of its own, for some tasks.
    context_free = sorted({own.get(encoder, encoder) for own in plan.gain_baselines.values()} - {encoder})
    layered = [name for name in plan.encoders if plan.base_encoder(name) == encoder and name not in context_free]
    settings = {
        "definition": plan.encoder_settings(encoder),
        "layers": {name: plan.encoders[name].layers for name in layered},
        "generated_words": _unchecked_words(plan, encoder),
        "context_free": {name: (plan.tasks_of(name), _unchecked_words(plan, name)) for name in context_free},
        "predicts_words": bool(plan.predicting_tasks or plan.route_reads) and encoder in plan.language_models,
        "is_in_series": encoder in plan.series_members,
    }
    sources = [_encoder(plan, encoder), *(_sentences(plan, task) for task in plan.config.tasks)]
    return JobSpec(settings, sources, {"batch_share": _batch_share(plan)}, **_code_of(plan, encoder))


def check_disk_spec(plan: Plan) -> JobSpec:
    return JobSpec({"batch_share": _batch_share(plan)}, [path.name for path in all_check_markers(plan)])


def _unchecked_words(plan: Plan, encoder: str) -> int:
    """Return how many words are probed in the tasks whose sentences the encoder is not shown beforehand."""
    tasks, sizes = set(plan.tasks_of(encoder)) - set(plan.checked_tasks), plan.config.sentences
    return sum(len(plan.config.positions(task)) for task in tasks) * (sizes.train + sizes.test)


def _batch_share(plan: Plan) -> float | None:
    """Return the largest share of an encoder's stores that one job makes, if stores are not kept."""
    config = plan.config
    if config.keep_embeddings or not config.figures:
        return None
    if plan.imported_tasks:
        return 1.0
    words = [sum(len(config.positions(task)) for task in tasks) for tasks in config.figures.values()]
    return max(words) / sum(words)


def embed_sentences_spec(plan: Plan, encoder: str, batch: str = "", task: str = "", layer: str = "") -> JobSpec:
    """Describe a job for a batch of tasks, or for the one store of a task and a layer."""
    tasks = plan.batches[batch] if batch else [task]
    definition, folder = plan.encoder_settings(encoder), plan.out / "embeddings" / encoder
    if layer:
        definition["layers"] = [int(layer)]

    def stores() -> Iterator[Path]:
        if plan.config.keep_embeddings:
            for own in _layer_paths(definition["layers"], folder):
                yield from (own / f"{name}.h5" for name in tasks)

    sources = [_encoder(plan, encoder), *(_sentences(plan, name) for name in tasks)]
    return JobSpec({"definition": definition}, sources, kept_files=stores, **_code_of(plan, encoder))


def _layer_paths(layers: list[int] | str, folder: Path, suffix: str = "") -> list[Path]:
    """Which layers "all" and "last" are is not known until the model is loaded, so any that `folder` has counts."""
    if isinstance(layers, str):
        matches = (re.fullmatch(rf"layer-(\d+){suffix}", path.name) for path in folder.glob("layer-*"))
        layers = [int(match[1]) for match in matches if match] or [0]
    return [folder / f"layer-{layer}{suffix}" for layer in layers]


# Probes, interventions and routes


def train_probes_spec(
    plan: Plan, encoder: str, classifier: str, task: str = "", layer: str = "", run: str = ""
) -> JobSpec:
    """Describe a job for all generated tasks, for one task, or for one run at one layer."""
    tasks, probe = [task] if task else plan.config.generated_tasks, plan.probes[classifier]
    runs = [int(run)] if run else list(range(probe.runs))
    layers = [int(layer)] if layer else plan.definitions[encoder].layers
    kept_positions = {name: plan.kept_positions(name, encoder, classifier) for name in tasks}

    def runs_and_weights() -> Iterator[Path]:
        for name in tasks:
            for folder in _layer_paths(layers, plan.out / "probes" / name / encoder):
                for number in runs:
                    yield folder / classifier / f"run-{number}.json"
                    for position in kept_positions[name]:
                        yield folder / classifier / f"weights/{position}/run-{number}.npz"

    settings = {"training": probe.training, "position": probe.position, "runs": runs, "seed": plan.config.seed}
    sources = [_encoder(plan, encoder), *(_sentences(plan, name) for name in tasks)]
    return JobSpec(
        settings | {"kept_positions": kept_positions}, sources, environment="torch", kept_files=runs_and_weights
    )


def take_measure_spec(plan: Plan, measure: str, task: str, encoder: str, classifier: str) -> JobSpec:
    config = plan.config
    settings = {
        "measure": config.analysis.measures[measure],
        "training": config.probe_settings(classifier),
        "seed": config.seed,
        "revealing_positions": config.revealing_positions(task),
        "real_text": config.is_real_text(task),
    }

    def files() -> list[Path]:
        folders = _layer_paths(plan.definitions[encoder].layers, plan.out / "measures" / measure / task / encoder)
        return [folder / f"{classifier}.json" for folder in folders]

    sources = [_encoder(plan, encoder), _sentences(plan, task)]
    return JobSpec(settings, sources, environment="torch", extensions=(MEASURES[measure].code,), kept_files=files)


def score_behavior_spec(plan: Plan, task: str, encoder: str) -> JobSpec:
    return JobSpec(
        {"definition": plan.encoder_settings(encoder)},
        [_encoder(plan, encoder), _sentences(plan, task)],
        environment="interventions",
        kept_files=lambda: [plan.out / "effects" / task / encoder / "behavior.npz"],
    )


def intervene_spec(plan: Plan, task: str, encoder: str) -> JobSpec:
    config, folder = plan.config, plan.out / "effects" / task / encoder
    interventions = config.interventions.for_task(config.positions(task))

    def effects() -> Iterator[Path]:
        yield folder / "controls.npz"
        # A single layer may be the last, and then stands for all.
        layers = plan.definitions[encoder].layers
        for key in interventions.effect_keys(interventions.methods, layers=[1]):
            yield from _layer_paths("all" if len(layers) == 1 else layers, folder / key.path.parent, ".npz")

    settings = {
        "definition": plan.encoder_settings(encoder),
        "interventions": interventions.model_dump(),
        "seed": config.seed,
    }
    sources = [_encoder(plan, encoder), _sentences(plan, task)]
    return JobSpec(settings, sources, environment="interventions", extensions=_METHODS_CODE, kept_files=effects)


def trace_routes_spec(plan: Plan, task: str, encoder: str) -> JobSpec:
    """Describe a job that is told only of its own task's reads. It trains its probes itself, and so needs no store."""
    config, reads = plan.config, plan.route_reads[task]

    def files() -> Iterator[Path]:
        for folder in (plan.out / "routes" / task / encoder / read for read in reads):
            yield folder / "messages.npz"
            if config.routes.heads:
                yield from folder.glob("heads-*.npz")

    settings = {
        "definition": plan.encoder_settings(encoder),
        "routes": config.routes.model_dump() | {"read": reads},
        "revealing_positions": config.revealing_positions(task),
        "training": config.probe_settings("linear"),
        "seed": config.seed,
    }
    sources = [_encoder(plan, encoder), _sentences(plan, task)]
    return JobSpec(settings, sources, environment="interventions", kept_files=files)


# Tables and figures


def check_controls_spec(plan: Plan, batch: str, classifier: str) -> JobSpec:
    return audit_sentences_spec(plan, batch)


def tabulate_results_spec(plan: Plan, measure: str = "", **other_wildcards: str) -> JobSpec:
    """Describe a job that makes tables. That of a measure also depends on the columns that registry.py gives it."""
    columns = MEASURES[measure].columns if measure else ()
    # Snakemake's own report has the unit in a caption.
    hints = {"score_name": plan.config.interventions.score_name}
    return JobSpec(sources=[_config_digest(plan), columns], hints=hints)


def draw_figure_spec(plan: Plan, drawing: str) -> JobSpec:
    kind = FIGURE_KINDS[plan.drawings[drawing].kind]
    # registry.py is in no code digest, so what the figure takes from its entry there is named here.
    sources = [_config_digest(plan), kind.tables, list(kind.encoders(plan).items())]
    return JobSpec({"caption": plan.drawings.caption(drawing)}, sources, extensions=(kind.code,))


STAGES: dict[str, Callable[..., JobSpec]] = {
    "save_config": save_config_spec,
    "fetch_release": fetch_release_spec,
    "check_lexicon": generate_sentences_spec,
    "generate_sentences": generate_sentences_spec,
    "list_candidates": list_candidates_spec,
    "screen_candidates": screen_candidates_spec,
    "import_dataset": imported_task_spec,
    "search_treebank": imported_task_spec,
    "audit_sentences": audit_sentences_spec,
    "size_weights": size_weights_spec,
    "fetch_weights": fetch_weights_spec,
    "check_encoder": check_encoder_spec,
    "check_disk": check_disk_spec,
    "embed_sentences": embed_sentences_spec,
    "train_probes": train_probes_spec,
    "take_measure": take_measure_spec,
    "score_behavior": score_behavior_spec,
    "intervene": intervene_spec,
    "trace_routes": trace_routes_spec,
    "check_controls": check_controls_spec,
    "tabulate_results": tabulate_results_spec,
    "draw_figure": draw_figure_spec,
}
