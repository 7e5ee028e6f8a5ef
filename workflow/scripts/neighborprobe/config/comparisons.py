"""Check the entries of `analysis.comparisons`, and decide in which tables each is made."""

from collections.abc import Collection
from typing import Any, NamedTuple

from neighborprobe.config.baselines import encoders_to_run
from neighborprobe.config.fields import check_known
from neighborprobe.config.interventions import RESIDUAL, with_controls
from neighborprobe.config.study import Config
from neighborprobe.errors import InputError

# For each key of a comparison, its one or two values.
Levels = dict[str, list[Any]]


class _ComparedTable(NamedTuple):
    """The tasks and encoders that one table of comparisons covers."""

    tasks: Collection[str]
    encoders: Collection[str]
    foreign: set[str]  # keys that rule a comparison out
    ignored: set[str]  # keys that mean nothing here, and are passed over

    def view(self, levels: Levels) -> Levels | None:
        """Return the comparison as this table makes it, or None if it does not."""
        own = {key: values for key, values in levels.items() if key not in self.ignored}
        has_cells = all(
            known and set(own.get(key, ())) <= set(known)
            for key, known in (("task", self.tasks), ("encoder", self.encoders))
        )
        return own if has_cells and self.foreign.isdisjoint(own) and 2 in map(len, own.values()) else None


def check_comparisons(config: Config) -> None:
    """Raise a `ValueError` for a comparison that names something which the study does not have."""
    methods = config.interventions.methods
    known: Levels = {
        "task": config.tasks,
        "encoder": list(encoders_to_run(config)),
        "classifier": config.classifiers,
        "position": config.all_positions,
        "method": with_controls(methods),
    }
    for levels in (comparison.levels for comparison in config.analysis.comparisons):
        if "method" in levels and not methods:
            raise ValueError("a `method` is named, but `interventions.methods` is empty.")
        for key in known:
            check_known(key, levels.get(key, ()), known[key])
        # The conditions of other tasks are known only once their files are read.
        if set(tasks := levels.get("task", config.tasks)) <= set(config.generated_tasks):
            recipes = list(map(config.recipe, tasks))
            names = [name for each in recipes for name in (each.test_templates if len(each.templates) > 1 else ["all"])]
            check_known("condition", levels.get("condition", ()), dict.fromkeys(names))


def plan_comparisons(
    config: Config, predicting_tasks: Collection[str], language_models: Collection[str]
) -> dict[str, list[Levels]]:
    """Return the comparisons of each table that has any."""
    has_effects = config.interventions.methods and RESIDUAL in config.interventions.sites
    intervened = [task for task in predicting_tasks if task in config.probed_tasks and has_effects]
    tables = {
        "comparisons": _ComparedTable(config.probed_tasks, encoders_to_run(config), {"method"}, set()),
        "behavior_comparisons": _ComparedTable(
            predicting_tasks, language_models, {"method", "classifier"}, {"layer", "position"}
        ),
        "intervention_comparisons": _ComparedTable(intervened, language_models, {"classifier"}, set()),
    }
    planned: dict[str, list[Levels]] = {}
    for number, comparison in enumerate(config.analysis.comparisons, 1):
        views = {name: view for name, table in tables.items() if (view := table.view(comparison.levels))}
        if not views:
            raise InputError(
                f"Config: analysis.comparisons: nothing is measured on both sides of entry {number}. Probes need "
                "tasks with positions. Behavior needs tasks with expected words, and encoders that predict words. "
                "A `method` needs all of these, the site `residual`, and no `classifier`."
            )
        for name, view in views.items():
            planned.setdefault(name, []).append(view)
    return planned
