"""From a user's settings to a checked `Config`, or to one clear message."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from neighborprobe.config.baselines import encoders_to_run
from neighborprobe.config.comparisons import check_comparisons
from neighborprobe.config.encoders import Series, inherited_settings, member_definitions
from neighborprobe.config.fields import check_known
from neighborprobe.config.release import POSITIONS, TASKS, released_datasets
from neighborprobe.config.study import Config, FigureSettings
from neighborprobe.errors import InputError
from neighborprobe.registry import ENCODER_KINDS
from neighborprobe.storage.decoding import read_config_text
from neighborprobe.storage.files import ROOT


def read_config(path: Path | None, changes: Mapping[str, Any]) -> Config:
    """Return the config in a user's file, if there is one, with further `changes`."""
    return load_config(_merge(_read_settings(path) if path else {}, changes))


def check_config_files(paths: Iterable[str | Path], settings: Mapping[str, Any]) -> None:
    """Refuse an empty file and a repeated key, which Snakemake passed over when it read `settings` from them."""
    for path in map(Path, paths):
        if not settings:
            _read_settings(path)
        _refuse_repeated_keys(path)


def _read_settings(path: Path) -> dict[str, Any]:
    """Return what a user's config file says."""
    try:
        settings = yaml.safe_load(read_config_text(path))
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"The config {path} must hold keys and their values, such as `runs: 3`.")
    _refuse_repeated_keys(path)
    return settings


def _refuse_repeated_keys(path: Path) -> None:
    """Refuse what YAML would misread in silence: it keeps the last of two equal keys, and reads 1:12 as 72."""
    nodes = [yaml.compose(read_config_text(path))] if path.suffix != ".json" else []
    for node in nodes:
        if isinstance(node, yaml.SequenceNode):
            nodes += [item for item in node.value if item not in nodes]
        elif isinstance(node, yaml.ScalarNode) and node.tag.endswith(":int") and ":" in node.value:
            raise InputError(
                f"{path}, line {node.start_mark.line + 1}: YAML reads {node.value} as minutes and seconds. Write one "
                "number, or a list of all that are meant, as in [1, 2, 3]. Put text in quotes."
            )
        lines: dict[str, int] = {}
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.value in lines and key.value != "<<":
                raise InputError(
                    f"{path}, line {key.start_mark.line + 1}: the key '{key.value}' is also in line "
                    f"{lines[key.value]}. Merge the two."
                )
            lines[key.value] = key.start_mark.line + 1
            if value not in nodes:
                nodes.append(value)


def load_config(settings: Mapping[str, Any] | None = None) -> Config:
    """Return the paper's experiment, changed by `settings`."""
    settings = settings or {}
    defaults = _read_yaml(ROOT / "resources/tasks.yaml") | _read_yaml(ROOT / "config.yaml")
    defaults["lexicon"] = str(ROOT / defaults["lexicon"])
    defaults["replication"]["own_summaries"] = [str(ROOT / path) for path in defaults["replication"]["own_summaries"]]
    if isinstance(release := settings.get("release"), str):
        defaults["datasets"] = released_datasets(release, str(settings.get("outdir", defaults["outdir"])))
        defaults["tasks"] = [task for task in defaults["tasks"] if task in defaults["datasets"]]
    if isinstance(own := settings.get("encoder_definitions"), Mapping):
        encoders = defaults["encoder_definitions"]
        for name in encoders.keys() & own.keys():
            if isinstance(own[name], Mapping):
                encoders[name] = inherited_settings(name, encoders[name], dict(own[name]))
    with _one_message():
        config = Config.model_validate(_with_members(_merge(defaults, settings)))
    _check_across_sections(config)
    # Each fold that was asked for needs a run to test it.
    return config.model_copy(update={"runs": max(config.runs, config.analysis.folds or 0)})


def _check_across_sections(config: Config) -> None:
    """Refuse a section that does not fit another, or that names what no other defines."""
    if config.analysis.folds and not config.cross_validate:
        raise InputError(
            f"Config: analysis.folds asks for {config.analysis.folds} folds, but `cross_validate: false` for a single "
            "split. Remove one of the two."
        )
    for task in config.generated_tasks:
        with _one_message("task_definitions", task):
            config.recipe(task)
    for figure, tasks in config.figures.items():
        if len({tuple(config.positions(task)) for task in tasks}) > 1:
            raise InputError(
                f"Config: {', '.join(tasks)} share the figure '{figure}' but not their positions. "
                "Give them different `figure` names."
            )
    with _one_message("analysis", "comparisons"):
        check_comparisons(config)
    if config.release and config.generated_tasks:
        task = config.generated_tasks[0]
        raise InputError(f"Config: tasks: the release {config.release} has no {task}. Take it out of `tasks`.")
    with _one_message("replication", "cells"):
        for encoder, task, position in config.replication.cells if config.replication.cells != "all" else ():
            check_known("encoder", [encoder], config.encoder_definitions)
            check_known("task", [task], TASKS)
            check_known("position", [position], POSITIONS)
    with _one_message("figure_settings"):
        config.figure_settings.check_names(config.encoder_definitions | encoders_to_run(config), config.all_positions)
        if config.figure_settings.interval == "words" and not config.analysis.word_intervals:
            raise ValueError("`interval: words` needs `analysis.word_intervals`, which is off")


def _with_members(settings: dict[str, Any]) -> dict[str, Any]:
    """Make each member of a series an encoder, which takes the series' place in `encoders`."""
    definitions, selected = settings["encoder_definitions"], settings["encoders"]
    selected = [selected] if isinstance(selected, str) else selected
    if not isinstance(definitions, Mapping) or not isinstance(selected, list):
        return settings
    expanded = dict(definitions)
    for name, definition in definitions.items():
        if not isinstance(definition, Mapping) or definition.get("series") is None:
            continue
        with _one_message("encoder_definitions", name, "series"):
            series = Series.model_validate(definition["series"])
            if series.checkpoints and not any(str(each).partition("@")[0] == name for each in selected):
                # Like a dataset's files, its folder need not exist until it is selected.
                expanded[name] = {"model": series.checkpoints, **definition}
                continue
            series = series.spelled_out()
            members = member_definitions(name, definition, series)
        # The definition alone may lack a model.
        expanded[name] = next(iter(members.values())) | {"title": definition.get("title"), "series": series}
        expanded |= _merge(members, {member: definitions[member] for member in members if member in definitions})
        selected = [each for old in selected for each in (members if old == name else [old])]
    return settings | {"encoder_definitions": expanded, "encoders": selected}


def changed_figure_settings(
    settings: Mapping[str, Any], changes: Mapping[str, Any], encoders: list[str], positions: list[str]
) -> dict[str, Any]:
    """Check and apply changes to the figure settings of a finished study with these encoders and positions."""
    with _one_message("figure_settings"):
        FigureSettings.model_validate(dict(changes)).check_names(encoders, positions)
    return _merge(settings, changes)


def _read_yaml(path: Path) -> dict[str, Any]:
    return dict(yaml.safe_load(path.read_text(encoding="utf-8")) or {})


def _merge(defaults: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(defaults)
    for key, value in changes.items():
        both_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merge(merged[key], value) if both_mappings else value
    return merged


def _list_hint(keys: tuple[int | str, ...], fault: str, value: Any) -> str:
    """Suggest brackets where they may be missing: without them, YAML reads `bert, gpt` as one text."""
    is_item = bool(keys) and isinstance(keys[-1], int)
    if not is_item and fault not in ("too_short", "list_type"):
        return ""
    items = re.findall(r"[^\s,;]+", value) if isinstance(value, str) else []
    return f". Write several as a list: [{', '.join(items)}]" if len(items) > 1 else ""


@contextmanager
def _one_message(*place: str) -> Iterator[None]:
    """Turn a failed validation into an `InputError` that names the first faulty key below `place`."""
    try:
        yield
    except ValidationError as errors:
        error = errors.errors()[0]
        # Pydantic puts the names of a union's members among the keys.
        place += tuple(str(key) for key in error["loc"] if "[" not in str(key))
        problem = error["msg"].removeprefix("Value error, ")
        if error["type"] == "union_tag_not_found":
            problem = f"needs a `kind`: one of {', '.join(ENCODER_KINDS)}"
        elif error["type"] not in ("value_error", "missing", "union_tag_invalid"):
            problem += f", found {error['input']!r}"
        problem += _list_hint(error["loc"], error["type"], error["input"])
        raise InputError(f"Config: {'.'.join(place)}: {problem}" if place else f"Config: {problem}") from None
    except ValueError as error:
        raise InputError(f"Config: {'.'.join(place)}: {error}") from None
