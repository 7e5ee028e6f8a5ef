"""What a config implies: the encoders that run, the tables that are made, and where their files go.

The rules plan the jobs from this, and `Results` finds the files with it. A dry run imports it, so it needs no numpy.
"""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from neighborprobe.config.baselines import (
    encoders_to_run,
    gain_baselines,
    gain_only_baselines,
    multilayer_encoders,
    plan_baselines,
    tentative_gain_tasks,
)
from neighborprobe.config.comparisons import Levels, plan_comparisons
from neighborprobe.config.fields import unknown_name_message
from neighborprobe.config.interventions import RESIDUAL
from neighborprobe.config.routes import ANSWER
from neighborprobe.config.study import Config
from neighborprobe.errors import InputError
from neighborprobe.registry import ENCODER_KINDS

# The members of one series in a figure that gives each a map of its own.
MOST_MAPPED_MEMBERS = 6


class Design:
    """The design of a study whose results are in the folder `out`.

    Two facts come from the user's files and not from the config: `predicting_tasks` ask something of a
    language model, and `filtered_tasks` may leave out rows, which they count.
    """

    def __init__(self, config: Config, out: Path, predicting_tasks: list[str], filtered_tasks: list[str]) -> None:
        self.config, self.out = config, out
        self.predicting_tasks, self.filtered_tasks = predicting_tasks, filtered_tasks
        self.intervened_tasks = [task for task in predicting_tasks if task in config.probed_tasks]
        self.suite_tasks = [
            task for task in predicting_tasks if task in config.datasets and config.datasets[task].is_suite
        ]
        # The selected encoders, and their baselines.
        self.encoders = encoders_to_run(config)
        self.multilayer_encoders = multilayer_encoders(config)
        self.baselines = plan_baselines(config)
        self.gain_baselines = gain_baselines(config)
        # Datasets that get a context-free baseline only in case they have no matched pairs.
        self.tentative_gain_tasks = tentative_gain_tasks(config)
        # Baselines that run only where a gain needs them, each with those tasks.
        self.gain_only_baselines = gain_only_baselines(config)
        self.language_models = [name for name in config.encoders if ENCODER_KINDS[self.encoders[name].kind].has_head]
        self.series_members = [name for members in config.series.values() for name in members]
        self.transfers = transfer_pairs(config)
        self.transfer_tasks = list(
            dict.fromkeys(task for each in self.transfers for task in (each.train_task, each.test_task))
        )
        self.figure_of = {task: figure for figure, tasks in config.figures.items() for task in tasks}

    @cached_property
    def comparisons(self) -> dict[str, list[Levels]]:
        """The comparisons of each table that has any."""
        return plan_comparisons(self.config, self.predicting_tasks, self.language_models)

    @cached_property
    def route_reads(self) -> dict[str, list[str]]:
        """The tasks whose routes are traced, each with those of `routes.read` that it has."""
        config, found = self.config, {}
        for task in filter(config.may_have_pairs, config.probed_tasks):
            places = config.positions(task) + ([ANSWER] if task in self.predicting_tasks else [])
            if reads := [read for read in config.routes.read if read in places]:
                found[task] = reads
        return found

    def base_encoder(self, name: str) -> str:
        """Return the selected encoder whose files and checks a baseline or variant, such as bert+random, uses."""
        return name if name in self.config.encoders else self.base_encoder(name.rpartition("+")[0])

    def tasks_of(self, encoder: str) -> list[str]:
        """Return the tasks on which an encoder is probed. A baseline may be needed for only some."""
        return self.gain_only_baselines.get(encoder, self.config.probed_tasks)

    @cached_property
    def with_gain_baselines(self) -> list[str]:
        """The selected encoders, and their context-free baselines if any task needs those."""
        baselines = (baseline for own in self.gain_baselines.values() for baseline in own.values())
        return list(dict.fromkeys([*self.config.encoders, *baselines]))

    @property
    def asked_encoders(self) -> list[str]:
        """The selected encoders, and the baselines that the config asks for or names in a comparison."""
        named = {name for levels in self.comparisons.get("comparisons", []) for name in levels.get("encoder", ())}
        return [name for name in self.encoders if name in named or name not in self.gain_only_baselines]

    def baseline_titles(self, tasks: list[str]) -> dict[str, str]:
        """Return the titles of the context-free baselines, if all these tasks may be judged by their gain."""
        encoders = self.with_gain_baselines if self.gain_baselines.keys() >= set(tasks) else []
        return {name: str(self.encoders[name].title) for name in encoders if name not in self.config.encoders}

    def with_few_members(self, titles: dict[str, str]) -> dict[str, str]:
        """Keep only evenly spaced members of a long series, with their baselines."""
        left_out: set[str] = set()
        for members in map(list, self.config.series.values()):
            step = max(1, (len(members) - 1) / (MOST_MAPPED_MEMBERS - 1))
            kept = {members[min(round(n * step), len(members) - 1)] for n in range(MOST_MAPPED_MEMBERS)}
            left_out |= set(members) - kept
        return {name: title for name, title in titles.items() if self.base_encoder(name) not in left_out} or titles

    def has_routes(self, task: str) -> bool:
        """Whether the routes of a task are traced in any model."""
        return "routes" in self.tables and task in self.route_reads

    @property
    def language_model_titles(self) -> dict[str, str]:
        """The language models that a figure shows side by side, with their titles."""
        return self.with_few_members({name: self.config.encoder_titles[name] for name in self.language_models})

    @cached_property
    def analyses(self) -> dict[str, list[str]]:
        """The further tables that come from saved predictions, and the encoders whose runs each reads."""
        analysis, analyses = self.config.analysis, {}
        if "comparisons" in self.comparisons:
            analyses["comparisons"] = list(self.encoders)
        if analysis.chance_test:
            analyses["chance"] = self.config.encoders
        if analysis.conditions:
            analyses["conditions"] = self.with_gain_baselines
        if analysis.baselines:
            analyses["baselines"] = list(self.encoders)
        if analysis.folds:
            analyses["folds"] = self.config.encoders
        return analyses

    @cached_property
    def tables(self) -> dict[str, Path]:
        """The file of every result table and check, in the report's order."""
        config = self.config
        results: list[str] = []
        checks: dict[str, str] = {}
        if config.probed_tasks:
            results.append("summary")
            checks |= {"controls": "controls", "audit": "audit"}
        if self.filtered_tasks:
            checks["matches"] = "matches"
        if self.series_members:
            checks["members"] = "members"
        if self.transfers:
            results.append("transfer")
            checks["transfer_sentences"] = "transfer"
        if self.predicting_tasks:
            results += ["behavior", "behavior_conditions", "behavior_labels"]
        if self.region_lists:
            results.append("regions")
        if config.interventions.methods and self.language_models:
            # Probes read the residual stream, so only its effects can stand beside them.
            results += ["use", "interventions"] if RESIDUAL in config.interventions.sites else ["interventions"]
            checks["intervention_controls"] = "interventions"
        if self.route_receipts:
            results += ["circuits", "routes"]
            checks["route_controls"] = "routes"
        results += [name for name in self.comparisons if name != "comparisons"]
        if config.probed_tasks:
            results += [*self.analyses, *config.analysis.measures]
        if config.release:
            results += ["comparison", "ablation", "claims"]
        files = {name: self.out / f"{name}.tsv" for name in results}
        return files | {name: self.out / f"checks/{file}.tsv" for name, file in checks.items()}

    @property
    def latex_tables(self) -> dict[str, Path]:
        """The LaTeX file of each main table, by its name in `tables`."""
        main = ["summary", "behavior", "use", "circuits", "routes", *self.comparisons]
        return {name: self.out / f"tables/{name}.tex" for name in main if name in self.tables}

    def sentence_tables(self, tasks: Iterable[str]) -> list[Path]:
        return [self.out / f"sentences/{task}.tsv" for task in tasks]

    def probe_receipts(
        self, tasks: Iterable[str], classifiers: Iterable[str] = (), encoders: Iterable[str] = (), measure: str = ""
    ) -> list[Path]:
        """Return the receipts of some runs, by default of the selected classifiers and encoders.

        With a `measure`, they are that measure's receipts instead.
        """
        folder = measure or "probe"
        return [
            self.out / f"receipts/{folder}/{task}/{encoder}/{classifier}.json"
            for task in tasks
            for encoder in encoders or self.config.encoders
            if task in self.gain_only_baselines.get(encoder, [task])
            for classifier in classifiers or self.config.classifiers
        ]

    @property
    def behavior_receipts(self) -> dict[tuple[str, str], Path]:
        """The receipt for each of the `predicting_tasks` and each language model."""
        cells = [(task, encoder) for task in self.predicting_tasks for encoder in self.language_models]
        return {(task, encoder): self.out / f"receipts/behavior/{task}/{encoder}.json" for task, encoder in cells}

    @property
    def effects_receipts(self) -> dict[tuple[str, str], Path]:
        """The receipt for each task with interventions and each language model."""
        cells = [(task, encoder) for task in self.intervened_tasks for encoder in self.language_models]
        return {(task, encoder): self.out / f"receipts/intervene/{task}/{encoder}.json" for task, encoder in cells}

    @property
    def route_receipts(self) -> dict[tuple[str, str], Path]:
        """The receipt for each task whose routes are traced and each language model."""
        cells = [(task, encoder) for task in self.route_reads for encoder in self.language_models]
        return {(task, encoder): self.out / f"receipts/routes/{task}/{encoder}.json" for task, encoder in cells}

    @property
    def behavior_lists(self) -> dict[tuple[str, str], Path]:
        """The table of each sentence's log-odds, or of a suite's verdicts, for each task and language model."""
        return {(task, name): self.out / f"behavior/{task}/{name}.tsv" for task, name in self.behavior_receipts}

    @property
    def region_lists(self) -> dict[tuple[str, str], Path]:
        """The table of each region's surprisal, for each suite and language model."""
        cells = [(task, encoder) for task in self.suite_tasks for encoder in self.language_models]
        return {(task, encoder): self.out / f"regions/{task}/{encoder}.tsv" for task, encoder in cells}


# Transfer


class TransferPair(NamedTuple):
    """The probes of `train_task` are scored on `test_task`."""

    train_task: str
    test_task: str
    labels: dict[str, str]  # those of `train_task` that `test_task` calls otherwise
    positions: list[str]  # those that both have


def transfer_pairs(config: Config) -> list[TransferPair]:
    """Return the pairs of tasks that `analysis.transfer` names."""
    found: dict[tuple[str, str], TransferPair] = {}
    for entry in config.analysis.transfer:
        for test_task in entry.test:
            shared = _shared_positions(config, entry.train, test_task)
            if (entry.train, test_task) in found:
                raise InputError(f"Config: analysis.transfer: {entry.train} to {test_task} is listed twice.")
            found[entry.train, test_task] = TransferPair(entry.train, test_task, entry.labels, shared)
    return list(found.values())


def _shared_positions(config: Config, train_task: str, test_task: str) -> list[str]:
    for task in (train_task, test_task):
        if task not in config.probed_tasks:
            cause = unknown_name_message("task", task, config.probed_tasks)
            raise InputError(f"Config: analysis.transfer: both tasks must be listed under `tasks`, but {cause}")
    ours, theirs = config.positions(train_task), config.positions(test_task)
    if not (shared := [position for position in theirs if position in ours]):
        raise InputError(
            f"Config: analysis.transfer: {train_task} has the positions {', '.join(ours)}, and {test_task} has "
            f"{', '.join(theirs)}. Give the words that correspond one name."
        )
    return shared
