"""What each table of a study reads from its `Results`. The other modules do the statistics."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from neighborprobe.analysis.behavior_tables import (
    Behaviors,
    behavior_by_condition,
    behavior_by_label,
    compare_behavior,
    list_behavior,
    tabulate_behavior,
)
from neighborprobe.analysis.comparisons import tabulate_comparisons
from neighborprobe.analysis.folds import tabulate_folds
from neighborprobe.analysis.intervention_tables import compare_effects, judge_use, tabulate_controls, tabulate_effects
from neighborprobe.analysis.probe_tables import (
    accuracy_by_condition,
    summary_with_gains,
    tabulate_baselines,
    tabulate_chance,
)
from neighborprobe.analysis.results import CELL, Results
from neighborprobe.analysis.route_tables import tabulate_circuits, tabulate_route_controls, tabulate_routes
from neighborprobe.analysis.suites import list_regions, tabulate_regions
from neighborprobe.reasons import Reason
from neighborprobe.registry import MEASURES
from neighborprobe.storage.effects import Behavior
from neighborprobe.storage.runs import load_runs
from neighborprobe.storage.tables import write_table

logger = logging.getLogger(__name__)

ROUTE_TABLES = {"routes": tabulate_routes, "circuits": tabulate_circuits, "route_controls": tabulate_route_controls}


def write_tables(results: Results, paths: Iterable[str | Path]) -> None:
    """Compute and write the tables that have these paths in the study's design."""
    names = {path: name for name, path in results.design.tables.items()}
    lists = {path: (list_behavior, cell) for cell, path in results.design.behavior_lists.items()}
    lists |= {path: (list_regions, cell) for cell, path in results.design.region_lists.items()}
    for path in map(Path, paths):
        if path in lists:
            make_list, (task, encoder) = lists[path]
            write_table(make_list(results.task(task).sentences, results.behavior(task, encoder)), path)
        else:
            write_table(make_table(results, names[path]), path)


def make_table(results: Results, name: str) -> pd.DataFrame:
    """Compute a table, by its name in `Design.tables`.

    The checks of sentences and probes, the transfer and the replication have jobs of their own.
    """
    if name in MEASURES:
        files = load_runs(results.design.probe_receipts(results.config.probed_tasks, measure=name))
        rows = [row for file in files for row in file["rows"]]
        return pd.DataFrame(rows, columns=[*CELL, "runs", *MEASURES[name].columns, "note"])
    if name == "summary" or name in results.design.analyses:
        return _table_of_probes(results, name)
    if name in ROUTE_TABLES:
        cells, tabulate = results.design.route_receipts, ROUTE_TABLES[name]
        return pd.concat(
            tabulate(task, results.task(task), encoder, results.routes(task, encoder)) for task, encoder in cells
        )
    return _table_of_models(results, name)


def _table_of_probes(results: Results, name: str) -> pd.DataFrame:
    design, tasks, word_intervals = results.design, results.config.probed_tasks, results.config.analysis.word_intervals
    if name in ("summary", "conditions"):
        probes, baselines = results.probes(tasks, design.with_gain_baselines), results.gain_baselines(tasks)
        if name == "conditions":
            return accuracy_by_condition(probes, word_intervals, baselines)
        if word_intervals or baselines:
            for place, reason in probes.tasks_without_intervals().items():
                logger.warning(f"{place} has no interval over words: {reason}.")
        return summary_with_gains(probes, baselines, word_intervals)

    # These have every baseline that the config asks for, whether or not a task has a gain.
    probes = results.probes(tasks, design.analyses[name], kept=design.asked_encoders)
    match name:
        case "chance":
            return tabulate_chance(probes)
        case "folds":
            return tabulate_folds(probes)
        case "comparisons":
            return tabulate_comparisons(design.comparisons[name], probes.tasks, probes.cells, probes.sample)
        case "baselines":
            tested = {task: results.probed_task(task) for task in tasks}
            return tabulate_baselines(probes.summary(word_intervals), tested, design.baselines)
    raise KeyError(name)


def _table_of_models(results: Results, name: str) -> pd.DataFrame:
    design, predicting, intervened = results.design, results.design.predicting_tasks, results.design.effects_receipts
    match name:
        case "behavior":
            return tabulate_behavior(results.tasks(predicting), _behavior_of_all_encoders(results))
        case "behavior_conditions":
            return behavior_by_condition(results.tasks(predicting), _behavior_of_all_encoders(results))
        case "behavior_labels":
            return behavior_by_label(results.tasks(predicting), _behavior_of_all_encoders(results))
        case "regions":
            behaviors = {cell: results.behavior(*cell) for cell in design.region_lists}
            return tabulate_regions(results.tasks(design.suite_tasks), behaviors)
        case "behavior_comparisons":
            behaviors = {cell: results.behavior(*cell) for cell in design.behavior_receipts}
            return compare_behavior(design.comparisons[name], results.tasks(predicting), behaviors)
        case "interventions":
            return pd.concat(_effects_of(results, *cell) for cell in intervened)
        case "intervention_controls":
            return pd.concat(tabulate_controls(*cell, results.intervention_controls(*cell)) for cell in intervened)
        case "intervention_comparisons":
            records = {cell: results.effects(*cell) for cell in intervened}
            return compare_effects(design.comparisons[name], results.tasks(predicting), records)
        case "use":
            probes = results.probes(design.intervened_tasks, design.language_models)
            return judge_use(probes.summary(), results.table("interventions"))
    raise KeyError(name)


def _effects_of(results: Results, task: str, encoder: str) -> pd.DataFrame:
    effects, behavior = results.effects(task, encoder), results.behavior(task, encoder)
    controls, settings = results.intervention_controls(task, encoder), results.config.interventions
    return tabulate_effects(task, results.task(task), encoder, effects, behavior, controls, settings)


def _behavior_of_all_encoders(results: Results) -> Behaviors:
    """Return a record for each task and encoder. One that is no language model gets an empty one, with the reason."""
    records = {}
    for name, task in results.tasks(results.design.predicting_tasks).items():
        for encoder in results.config.encoders:
            if encoder in results.design.language_models:
                records[name, encoder] = results.behavior(name, encoder)
            else:
                note = Reason.NO_HEAD.note(cause="its kind has no output head")
                records[name, encoder] = Behavior(np.full(len(task.sentences), np.nan, dtype=np.float32), [note])
    return records
