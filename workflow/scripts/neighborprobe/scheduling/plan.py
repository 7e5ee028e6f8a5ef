"""Which jobs a config asks for, and where their files go. A dry run imports this, so it needs no numpy."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from neighborprobe.config import Config
from neighborprobe.config.baselines import (
    encoders_to_run,
    gain_baselines,
    limited_encoders,
    mapped_encoders,
    plan_baselines,
    undecided_tasks,
)
from neighborprobe.config.comparisons import plan_comparisons
from neighborprobe.config.encoders import EncoderDefinition
from neighborprobe.config.transfer import routes
from neighborprobe.errors import InputError
from neighborprobe.extensions import ENCODER_KINDS, EncoderKind
from neighborprobe.replication.ladder import ladder
from neighborprobe.scheduling.inputs import hub_model, task_files
from neighborprobe.stimuli.files import has_expected_words, may_have_spans

# The members of one series in a figure that gives each a map of its own.
MOST_MAPPED_MEMBERS = 6


class Probe(NamedTuple):
    training: dict[str, Any]
    position: str | None  # None for all
    runs: int


class Plan:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.out = Path(config.outdir).expanduser()
        # The selected encoders, and their baselines.
        self.encoders = encoders_to_run(config)
        self.mapped_encoders = mapped_encoders(config)
        self.baselines = plan_baselines(config)
        self.gain_baselines = gain_baselines(config)
        self.undecided = undecided_tasks(config)
        self.limited_encoders = limited_encoders(config)
        definitions = {name: config.encoder_definitions[name] for name in config.encoders}
        self.hub_models = {name: hub for name, each in definitions.items() if (hub := hub_model(each))}
        self.tasks_with_spans = [task for task in config.tasks if may_have_spans(config, task)]
        # Their weights are downloaded in their turn, and deleted afterwards.
        self.passing_encoders = [name for name in config.encoders_without_kept_weights if name in self.hub_models]
        if self.tasks_with_spans:
            # The sentences depend on a series' tokenizer, so its first member is needed at the start.
            firsts = {next(iter(members)) for members in config.series.values()}
            self.passing_encoders = [name for name in self.passing_encoders if name not in firsts]
        self.real_text = {task: config.is_real_text(task) for task in config.probed_tasks}
        self.series_members = [name for members in config.series.values() for name in members]
        self.routes = routes(config)
        self.transfer_tasks = list(
            dict.fromkeys(task for route in self.routes for task in (route.source, route.target))
        )
        self.task_files = {task: task_files(config, task) for task in config.tasks}
        self.recipes = {task: config.recipe(task).model_dump() for task in config.generated_tasks}
        self.datasets = [task for task in config.tasks if task in config.datasets]
        self.treebanks = [task for task in config.tasks if task in config.treebanks]
        # The tasks that may leave out rows, and count them.
        self.counted_tasks = self.treebanks + [task for task in self.datasets if self.screening_encoders(task)]
        self.predicting_tasks = [task for task in config.tasks if has_expected_words(config, task)]
        self.intervened_tasks = [task for task in self.predicting_tasks if task in config.probed_tasks]
        self.language_models = [
            name for name in config.encoders if ENCODER_KINDS[config.encoder_definitions[name].kind].has_head
        ]
        self._check_interventions()
        self.comparisons = plan_comparisons(config, self.predicting_tasks, self.language_models)
        self.ladders = {encoder: ladder(config, encoder) for encoder in config.encoders if config.release}
        self.figure_of = {task: figure for figure, tasks in config.figures.items() for task in tasks}
        # The tasks that one job embeds. A variant is wanted for single cells, so it goes task by task.
        self.batches = config.figures | {f"only+{task}": [task] for task in config.tasks}

    def _check_interventions(self) -> None:
        for task in sorted(set(self.config.tasks) - {*self.config.probed_tasks, *self.predicting_tasks}):
            raise InputError(
                f"Config: datasets.{task}.positions: name at least 1 word to probe, as in `{{subject: 1}}`. For "
                "behavior alone, name the columns `expected` and `foil`."
            )
        if self.config.interventions.methods and self.predicting_tasks and not self.intervened_tasks:
            raise InputError(f"Config: interventions: they need `positions`, which {self.predicting_tasks[0]} lacks.")
        if self.config.interventions.methods and not self.predicting_tasks:
            raise InputError(
                "Config: interventions: no selected task has expected words. Give one `predicts`, give a dataset the "
                "columns expected and foil, or select a task such as use_subject_number."
            )

    @cached_property
    def definitions(self) -> dict[str, EncoderDefinition]:
        """Every encoder that a rule can be asked for. The variants serve the replication."""
        return {rung.encoder: rung.definition for rungs in self.ladders.values() for rung in rungs} | self.encoders

    @cached_property
    def probes(self) -> dict[str, Probe]:
        """Every classifier that a rule can be asked for."""
        config = self.config
        positions = {position for task in config.tasks for position in config.positions(task)} if self.ladders else ()
        return {name: Probe(config.probe_settings(name), None, config.runs) for name in config.classifiers} | {
            rung.classifier(config, position): Probe(rung.probe_settings(config), position, config.replication.runs)
            for rungs in self.ladders.values()
            for rung in rungs
            for position in positions
        }

    def kind(self, encoder: str) -> EncoderKind:
        return ENCODER_KINDS[self.definitions[encoder].kind]

    def encoder_settings(self, encoder: str) -> dict[str, Any]:
        return self.definitions[encoder].model_dump(exclude={"title", "series"})

    def base_encoder(self, name: str) -> str:
        """A baseline or variant, such as bert+random, uses the files and the checks of its encoder."""
        return name if name in self.config.encoders else self.base_encoder(name.rpartition("+")[0])

    def with_few_members(self, titles: dict[str, str]) -> dict[str, str]:
        """Of a long series, only evenly spaced members, with their baselines."""
        left_out: set[str] = set()
        for members in map(list, self.config.series.values()):
            step = max(1, (len(members) - 1) / (MOST_MAPPED_MEMBERS - 1))
            left_out |= {*members} - {
                members[min(round(n * step), len(members) - 1)] for n in range(MOST_MAPPED_MEMBERS)
            }
        return {name: title for name, title in titles.items() if self.base_encoder(name) not in left_out} or titles

    def stored_layers(self, encoder: str) -> dict[str, Any]:
        """The `layers` of an encoder and of each of its baselines but the context-free one."""
        own = (name for name in self.encoders if self.base_encoder(name) == encoder)
        return {name: self.encoders[name].layers for name in own if name not in self.context_free_stores(encoder)}

    def context_free_stores(self, encoder: str) -> dict[str, tuple[list[str], int]]:
        """The encoder's context-free baseline, if that has stores of its own: its tasks, and their unchecked words."""
        players = {own.get(encoder, encoder) for own in self.gain_baselines.values()} - {encoder}
        return {player: (self.tasks_of(player), self.unchecked_words(player)) for player in players}

    def tasks_of(self, encoder: str) -> list[str]:
        return self.limited_encoders.get(encoder, self.config.probed_tasks)

    @cached_property
    def with_gain_baselines(self) -> list[str]:
        """The selected encoders, and their context-free baselines if any task needs those."""
        players = (player for own in self.gain_baselines.values() for player in own.values())
        return list(dict.fromkeys([*self.config.encoders, *players]))

    def baseline_titles(self, tasks: list[str]) -> dict[str, str]:
        """Of the context-free baselines, if all these tasks may be judged by their gain."""
        players = self.with_gain_baselines if self.gain_baselines.keys() >= set(tasks) else []
        return {name: str(self.encoders[name].title) for name in players if name not in self.config.encoders}

    @property
    def asked_encoders(self) -> list[str]:
        """The selected encoders, and the baselines that the config asks for or names in a comparison."""
        named = {name for levels in self.comparisons.get("comparisons", []) for name in levels.get("encoder", ())}
        return [name for name in self.encoders if name in named or name not in self.limited_encoders]

    def kept_positions(self, task: str, encoder: str, classifier: str) -> list[str]:
        """Where the probes' weights are saved, because the config asks for them or a transfer takes them."""
        if encoder not in self.with_gain_baselines or classifier not in self.config.classifiers:
            return []
        if self.config.keep_probes:
            return sorted(self.config.positions(task))
        own = (route for route in self.routes if route.source == task and route.target in self.tasks_of(encoder))
        return sorted({position for route in own for position in route.positions})

    @property
    def transfer_stores(self) -> list[Path]:
        pairs = ((route.target, encoder) for route in self.routes for encoder in self.with_gain_baselines)
        return sorted(
            {self.embedding_receipt(task, encoder) for task, encoder in pairs if task in self.tasks_of(encoder)}
        )

    @cached_property
    def checked_tasks(self) -> list[str]:
        """The tasks whose sentences each encoder is shown beforehand. For the others, their words are enough."""
        return list(dict.fromkeys(self.datasets + self.treebanks + self.predicting_tasks))

    def unchecked_words(self, encoder: str) -> int:
        """How many words are probed in the other tasks."""
        tasks, sizes = set(self.tasks_of(encoder)) - set(self.checked_tasks), self.config.sentences
        return sum(len(self.config.positions(task)) for task in tasks) * (sizes.train + sizes.test)

    def telling(self, tasks: Iterable[str]) -> dict[str, list[str]]:
        return {task: self.config.telling_positions(task) for task in tasks}

    def user_files(self, tasks: Iterable[str]) -> list[Path]:
        return self.declarable(path for task in tasks for path in self.task_files[task])

    @staticmethod
    def declarable(paths: Iterable[Path]) -> list[Path]:
        """As inputs of a rule. Snakemake takes braces for a wildcard, so such a file counts by its digest alone."""
        return sorted({path for path in paths if not set(str(path)) & set("{}")})

    def sentence_tables(self, tasks: Iterable[str]) -> list[Path]:
        return [self.out / f"sentences/{task}.tsv" for task in tasks]

    def screening_encoders(self, task: str) -> list[str]:
        """The encoders that try a task's rows before its table is made. Their baselines read what they read."""
        if self.config.skip_unreadable and task in self.datasets + self.treebanks:
            return self.config.encoders
        if task not in self.tasks_with_spans:
            return []
        at_hand = (name for name in self.config.encoders if name not in self.passing_encoders)
        return [name for name in at_hand if ENCODER_KINDS[self.encoders[name].kind].has_tokenizer]

    def unreadable_lists(self, task: str) -> list[Path]:
        return [self.out / f"checks/unreadable/{task}/{encoder}.json" for encoder in self.screening_encoders(task)]

    def weights_receipt(self, encoder: str) -> Path:
        name = self.base_encoder(encoder)
        return self.out / (
            f"temporary/weights/{name}" if name in self.passing_encoders else f"receipts/weights/{name}.json"
        )

    def lasting_weights(self, encoder: str) -> list[Path]:
        """If stores are not kept: the receipt that tells their readers of a new download."""
        is_passing = self.base_encoder(encoder) in self.passing_encoders
        return [] if self.config.keep_embeddings or is_passing else [self.weights_receipt(encoder)]

    @property
    def temporary_folders(self) -> set[Path]:
        """Those that this study may use."""
        embedded = [] if self.config.keep_embeddings else self.definitions
        stores = {self.out / f"temporary/embeddings/{name}" for name in embedded}
        return stores | set(map(self.weights_receipt, self.passing_encoders))

    def own_check(self, encoder: str) -> list[Path]:
        """The check that an encoder's jobs wait for if its weights are not there for `prepare`."""
        name = self.base_encoder(encoder)
        return [self.out / f"checks/disk/{name}.json"] * (name in self.passing_encoders)

    @property
    def batch_share(self) -> float | None:
        """If stores are not kept: the largest share of an encoder's stores that one job makes."""
        if self.config.keep_embeddings or not self.config.figures:
            return None
        if self.datasets or self.treebanks:
            return 1.0
        words = [sum(len(self.config.positions(task)) for task in tasks) for tasks in self.config.figures.values()]
        return max(words) / sum(words)

    def probe_threads(self, encoder: str, cores: int) -> int:
        """A study of few jobs shares each one's layers among the cores."""
        layers = self.definitions[encoder].layers
        most = {"all": cores, "last": 1}[layers] if isinstance(layers, str) else len(layers)
        jobs = len(self.config.probed_tasks) * len(self.config.classifiers) * len(self.mapped_encoders)
        return min(most, -(-cores // max(1, jobs)))

    def embedding_receipt(self, task: str, encoder: str) -> Path:
        runs_on_all = encoder in self.encoders and encoder not in self.limited_encoders
        batch = self.figure_of[task] if runs_on_all else f"only+{task}"
        kept = self.config.keep_embeddings
        return self.out / (
            f"receipts/embed/{encoder}/{batch}.json" if kept else f"temporary/embeddings/{encoder}/{batch}"
        )

    def probe_receipts(
        self, tasks: Iterable[str], classifiers: Iterable[str] = (), encoders: Iterable[str] = (), stage: str = "probe"
    ) -> list[Path]:
        """By default, of the selected classifiers and encoders. `stage` may name a measure."""
        return [
            self.out / f"receipts/{stage}/{task}/{encoder}/{classifier}.json"
            for task in tasks
            for encoder in encoders or self.config.encoders
            if task in self.limited_encoders.get(encoder, [task])
            for classifier in classifiers or self.config.classifiers
        ]

    @cached_property
    def analyses(self) -> dict[str, list[str]]:
        """The tables that come from saved predictions, and the encoders whose runs each reads."""
        analysis, selected, with_baselines = self.config.analysis, self.config.encoders, list(self.encoders)
        tables = (
            ("comparisons", "comparisons" in self.comparisons, with_baselines),
            ("chance", analysis.chance_test, selected),
            ("conditions", analysis.conditions, self.with_gain_baselines),
            ("baselines", analysis.baselines, with_baselines),
        )
        return {name: encoders for name, is_wanted, encoders in tables if is_wanted}

    def examinations(self, stage: str) -> list[tuple[str, str, str | None]]:
        """Each task with expected words and each encoder, with its receipt if its kind has an output head."""
        return [
            (
                task,
                name,
                str(self.out / f"receipts/{stage}/{task}/{name}.json") if name in self.language_models else None,
            )
            for task in (self.predicting_tasks if stage == "behavior" else self.intervened_tasks)
            for name in self.config.encoders
        ]

    def examination_receipts(self, stage: str) -> list[str]:
        return [receipt for _, _, receipt in self.examinations(stage) if receipt]

    @property
    def behavior_lists(self) -> list[Path]:
        return [
            self.out / f"behavior/{task}/{name}.tsv" for task in self.predicting_tasks for name in self.language_models
        ]

    def check_parts(self, check: str) -> list[Path]:
        """The tables that make up checks/{check}.tsv."""
        if check == "matches":
            return [self.out / f"checks/matches/{task}.tsv" for task in self.counted_tasks]
        if check == "members":
            return [self.out / f"checks/members/{name}.tsv" for name in self.series_members]
        figures, classifiers = self.config.figures, self.config.classifiers
        parts = figures if check == "audit" else (f"{figure}/{name}" for figure in figures for name in classifiers)
        return [self.out / f"checks/{check}/{part}.tsv" for part in parts]

    @cached_property
    def tables(self) -> dict[str, Path]:
        """Every result table, in the report's order."""
        replication = ["comparison", "ablation", "claims"] if self.config.release else []
        behavior = ["behavior", "behavior_conditions"] if self.predicting_tasks else []
        effects = ["use", "interventions"] if self.config.interventions.methods and self.language_models else []
        transfer = ["transfer"] if self.routes else []
        names = [
            "summary",
            *transfer,
            *behavior,
            *effects,
            *(name for name in self.comparisons if name != "comparisons"),
            *self.analyses,
            *self.config.analysis.measures,
            *replication,
        ]
        checks = {name: self.out / f"checks/{name}.tsv" for name in ("controls", "audit")}
        if not self.config.probed_tasks:
            names, checks = [*behavior, *self.comparisons], {}
        if self.counted_tasks:
            checks["matches"] = self.out / "checks/matches.tsv"
        if self.series_members:
            checks["members"] = self.out / "checks/members.tsv"
        if transfer:
            checks["transfer_sentences"] = self.out / "checks/transfer.tsv"
        if effects:
            checks["intervention_controls"] = self.out / "checks/interventions.tsv"
        return {name: self.out / f"{name}.tsv" for name in names} | checks

    @property
    def transfer_checks(self) -> list[Path]:
        return [self.tables["transfer_sentences"]] if self.routes else []

    @property
    def logs_of_checks(self) -> list[Path]:
        """Their warnings hold for the results, even if an earlier run wrote them."""
        config = self.config
        names = [
            *(f"check_encoder/{encoder}" for encoder in config.encoders),
            *(f"sentences/{task}" for task in config.tasks),
            *(f"audit/{figure}" for figure in config.figures),
            "summary",
            *(name for name in ("behavior", "interventions") if name in self.tables),
            *self.comparisons,
            *(f"controls/{figure}/{name}" for figure in config.figures for name in config.classifiers),
        ]
        return [self.out / f"logs/{name}.log" for name in names]
