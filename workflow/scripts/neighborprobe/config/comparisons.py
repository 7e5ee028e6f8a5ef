"""Checks the entries of `analysis.comparisons`, and deals them to the tables that they apply to."""

from collections.abc import Collection
from typing import Any

from neighborprobe.config.baselines import encoders_to_run
from neighborprobe.config.experiment import Config
from neighborprobe.config.fields import unknown
from neighborprobe.errors import InputError

Levels = dict[str, list[Any]]
# For each table: the keys that rule a comparison out, and those that mean nothing there and are passed over.
TABLES = {
    "comparisons": ({"method"}, set[str]()),
    "behavior_comparisons": ({"method", "classifier"}, {"layer", "position"}),
    "intervention_comparisons": ({"classifier"}, set[str]()),
}


def check_comparisons(config: Config) -> None:
    methods = config.interventions.methods
    known: Levels = {
        "task": config.probed_tasks,
        "encoder": list(encoders_to_run(config)),
        "classifier": config.classifiers,
        "position": sorted({position for task in config.probed_tasks for position in config.positions(task)}),
        "method": [*methods, *["das_control"] * ("das" in methods)],
    }
    for levels in (comparison.levels for comparison in config.analysis.comparisons):
        if "method" in levels and not methods:
            raise InputError("Config: analysis.comparisons: a `method` is named, but `interventions.methods` is empty.")
        _refuse_unknown(levels, known)
        # The conditions of other tasks are known only once their files are read.
        if set(tasks := levels.get("task", config.probed_tasks)) <= set(config.generated_tasks):
            recipes = list(map(config.recipe, tasks))
            names = [name for each in recipes for name in (each.test_templates if len(each.templates) > 1 else ["all"])]
            _refuse_unknown(levels, {"condition": list(dict.fromkeys(names))})


def _refuse_unknown(levels: Levels, known: Levels) -> None:
    for key in filter(known.__contains__, levels):
        for level in levels[key]:
            if level not in known[key]:
                raise InputError(f"Config: analysis.comparisons: {unknown(key, level, known[key])}")


def plan_comparisons(
    config: Config, predicting_tasks: Collection[str], language_models: Collection[str]
) -> dict[str, list[Levels]]:
    """The comparisons of each table that has any."""
    planned: dict[str, list[Levels]] = {}
    for levels in (comparison.levels for comparison in config.analysis.comparisons):
        has_behavior = all(
            chosen and set(levels.get(key, ())) <= set(chosen)
            for key, chosen in (("task", predicting_tasks), ("encoder", language_models))
        )
        if "method" in levels and (not has_behavior or "classifier" in levels):
            raise InputError(
                "Config: analysis.comparisons: a `method` goes only with tasks that have expected words, with encoders "
                "that predict words, and with no `classifier`."
            )
        exists = True, has_behavior, has_behavior and bool(config.interventions.methods)
        for (table, (foreign, ignored)), is_there in zip(TABLES.items(), exists, strict=True):
            own = {key: values for key, values in levels.items() if key not in ignored}
            if is_there and foreign.isdisjoint(own) and any(len(values) == 2 for values in own.values()):
                planned.setdefault(table, []).append(own)
    return planned
