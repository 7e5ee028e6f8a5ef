"""Which jobs carry out a study's design, and which files pass between them. A dry run imports this."""

import math
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from neighborprobe.config import Config
from neighborprobe.config.design import Design
from neighborprobe.config.drawings import Drawings
from neighborprobe.config.encoders import PINS, EncoderDefinition
from neighborprobe.config.fields import unknown_name_message
from neighborprobe.config.routes import ANSWER, RESERVED_POSITIONS
from neighborprobe.encoders.model_files import copy_folder, with_named_files
from neighborprobe.errors import InputError
from neighborprobe.registry import BARS, ENCODER_KINDS, EncoderKind
from neighborprobe.replication.protocols import ablation_steps
from neighborprobe.stimuli.sources import task_source

# The batch of all generated tasks.
ALL_GENERATED = "all+generated"
# With fewer sentences than this in all, starting a job for each figure or task would take longer than their work.
SMALL_STUDY = 10_000


class ProbeSpec(NamedTuple):
    """How one classifier is trained, where, and how often."""

    training: dict[str, Any]
    position: str | None  # None for all
    runs: int


class Plan(Design):
    """The jobs of a study."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.sources = {task: task_source(config, task) for task in config.tasks}
        self.task_files = {task: source.files for task, source in self.sources.items()}
        # The tasks whose sentences come ready-made from the user's files.
        self.imported_tasks = [task for task, source in self.sources.items() if not source.is_generated]
        definitions = {name: config.encoder_definitions[name] for name in config.encoders}
        self.hub_models = {name: hub for name, each in definitions.items() if (hub := hub_model(each))}
        self.local_weights = {name: local_weights(each) for name, each in definitions.items()}
        # Their weights are downloaded in their turn, and deleted afterwards.
        self.temporary_encoders = [name for name in config.encoders_without_kept_weights if name in self.hub_models]
        if any(source.may_have_spans for source in self.sources.values()):
            # The sentences depend on a series' tokenizer, so its first member is needed at the start.
            firsts = {next(iter(members)) for members in config.series.values()}
            self.temporary_encoders = [name for name in self.temporary_encoders if name not in firsts]
        self.kept_encoders = [name for name in config.encoders if name not in self.temporary_encoders]
        super().__init__(
            config,
            Path(config.outdir).expanduser(),
            predicting_tasks=[task for task, source in self.sources.items() if source.scored],
            filtered_tasks=self._filtered_tasks(),
        )
        self._check_interventions()
        self._check_routes()
        self.drawings = Drawings(self)
        self.ablations = {encoder: ablation_steps(config, encoder) for encoder in config.encoders if config.release}
        # The tasks that one job embeds. A baseline or variant may be wanted for single tasks.
        self.batches = config.figures | {f"only+{task}": [task] for task in config.tasks}
        self.batches[ALL_GENERATED] = config.generated_tasks
        sentences = len(config.generated_tasks) * (config.sentences.train + config.sentences.test)
        is_small = len(config.generated_tasks) > 1 and sentences < SMALL_STUDY
        self.small_tasks = config.generated_tasks if is_small and config.keep_embeddings else []
        # The small tasks share their jobs, but only in a run on one machine that names no target: a single figure
        # must not wait for the other tasks, and a cluster is better served by many jobs.
        self.pooled_tasks: list[str] = []

    def _filtered_tasks(self) -> list[str]:
        always = [task for task in self.imported_tasks if self.sources[task].always_counts_rows]
        return always + [task for task in self.imported_tasks if task not in always and self.screening_encoders(task)]

    def _check_interventions(self) -> None:
        config = self.config
        for task in config.tasks:
            if task not in config.probed_tasks and task not in self.predicting_tasks:
                raise InputError(
                    f"Config: datasets.{task}.positions: name at least 1 word to probe, as in `{{subject: 1}}`. For "
                    "behavior alone, name the columns `expected` and `foil`, or `good` and `bad`."
                )
        if config.interventions.methods and not self.predicting_tasks:
            raise InputError(
                "Config: interventions: no selected task has expected words. Give one `predicts`, give a dataset the "
                "columns expected and foil, or select a task such as use_subject_number."
            )
        if config.interventions.methods and not self.intervened_tasks:
            raise InputError(f"Config: interventions: they need `positions`, which {self.predicting_tasks[0]} lacks.")
        if config.interventions.methods:
            config.interventions.check_groups([config.positions(task) for task in self.intervened_tasks])

    def _check_routes(self) -> None:
        """Refuse a read that no task can have. One that only some tasks have applies to those."""
        config = self.config
        if config.routes.read and not self.language_models:
            raise InputError(
                "Config: routes: no selected encoder has attention heads. Add one of the kind `transformers`, such as "
                "bert, to `encoders`."
            )
        for read in config.routes.read:
            if not any(read in reads for reads in self.route_reads.values()):
                raise InputError(f"Config: routes.read: {self._why_unread(read)}")
        for task in self.route_reads:
            if taken := [name for name in config.positions(task) if name in RESERVED_POSITIONS]:
                raise InputError(
                    f"Config: routes: {task} has a position '{taken[0]}', which means something else in routes.tsv. "
                    "Rename the position."
                )

    def _why_unread(self, read: str) -> str:
        config = self.config
        if read == ANSWER:
            having = self.intervened_tasks
        else:
            having = [task for task in config.probed_tasks if read in config.positions(task)]
        if having:
            return (
                f"routes need matched pairs, which {having[0]} lacks. Select a generated task such as subject_number, "
                "or a dataset whose sentences come in pairs that differ in the target."
            )
        if read == ANSWER:
            return (
                "`answer` needs a task with positions and a blank, and none is selected. Give one `predicts`, select "
                "one such as use_subject_number, or read a probe by naming a position."
            )
        return unknown_name_message("position", read, [ANSWER, *config.all_positions])

    # Sentences

    def tasks_of_stage(self, stage: str) -> list[str]:
        """Return the tasks whose sentence tables this script writes."""
        return [task for task, source in self.sources.items() if source.stage == stage]

    def user_files(self, tasks: Iterable[str]) -> list[Path]:
        """Return the files that these tasks come from, as a rule can declare them."""
        return usable_as_inputs(path for task in tasks for path in self.task_files[task])

    def screening_encoders(self, task: str) -> list[str]:
        """Return the encoders that try a task's rows before its table is made. Their baselines read what they read."""
        if self.config.skip_unreadable and task in self.imported_tasks:
            return self.config.encoders
        if task not in self.sources or not self.sources[task].may_have_spans:
            return []
        definitions = self.config.encoder_definitions
        return [name for name in self.kept_encoders if ENCODER_KINDS[definitions[name].kind].has_tokenizer]

    def unreadable_lists(self, task: str) -> list[Path]:
        return [self.out / f"checks/unreadable/{task}/{encoder}.json" for encoder in self.screening_encoders(task)]

    @cached_property
    def checked_tasks(self) -> list[str]:
        """The tasks whose sentences each encoder is shown beforehand. For the others, their words are enough."""
        return list(dict.fromkeys(self.imported_tasks + self.predicting_tasks))

    # Encoders

    @cached_property
    def definitions(self) -> dict[str, EncoderDefinition]:
        """Every encoder that a rule can be asked for. The variants serve the replication."""
        return {step.encoder: step.definition for steps in self.ablations.values() for step in steps} | self.encoders

    def kind(self, encoder: str) -> EncoderKind:
        return ENCODER_KINDS[self.definitions[encoder].kind]

    def encoder_settings(self, encoder: str) -> dict[str, Any]:
        """Return an encoder's definition as plain values, which also reach an environment without pydantic."""
        return self.definitions[encoder].model_dump(exclude={"title", "series"})

    def weights_receipt(self, encoder: str) -> Path:
        name = self.base_encoder(encoder)
        if name in self.temporary_encoders:
            return self.out / f"temporary/weights/{name}"
        return self.out / f"receipts/weights/{name}.json"

    def weights_if_no_stores(self, encoder: str) -> list[Path]:
        """Return the receipt that tells of a new download when there is no kept store to do so."""
        if self.config.keep_embeddings or self.base_encoder(encoder) in self.temporary_encoders:
            return []
        return [self.weights_receipt(encoder)]

    def own_check(self, encoder: str) -> list[Path]:
        """Return the check that an encoder's jobs wait for if its weights are not there for `prepare`."""
        name = self.base_encoder(encoder)
        return [self.out / f"checks/disk/{name}.json"] if name in self.temporary_encoders else []

    def embedding_receipt(self, task: str, encoder: str) -> Path:
        if encoder not in self.encoders or encoder in self.gain_only_baselines:
            batch = f"only+{task}"
        else:
            batch = ALL_GENERATED if task in self.pooled_tasks else self.figure_of[task]
        if self.config.keep_embeddings:
            return self.out / f"receipts/embed/{encoder}/{batch}.json"
        return self.out / f"temporary/embeddings/{encoder}/{batch}"

    @property
    def temporary_folders(self) -> set[Path]:
        """The folders under temporary/ that this study may use."""
        embedded = [] if self.config.keep_embeddings else self.definitions
        stores = {self.out / f"temporary/embeddings/{name}" for name in embedded}
        return stores | set(map(self.weights_receipt, self.temporary_encoders))

    # Probes

    @cached_property
    def probes(self) -> dict[str, ProbeSpec]:
        """Every classifier that a rule can be asked for. The variants serve the replication."""
        config = self.config
        probes = {name: ProbeSpec(config.probe_settings(name), None, config.runs) for name in config.classifiers}
        positions = {position for task in config.tasks for position in config.positions(task)} if self.ablations else ()
        for steps in self.ablations.values():
            for step in steps:
                for position in positions:
                    probe = ProbeSpec(step.probe_settings(config), position, config.replication.runs)
                    probes[step.classifier(config, position)] = probe
        return probes

    def kept_positions(self, task: str, encoder: str, classifier: str) -> list[str]:
        """Return where the probes' weights are saved, because the config asks for them or a transfer takes them."""
        if encoder not in self.with_gain_baselines or classifier not in self.config.classifiers:
            return []
        if self.config.keep_probes:
            return sorted(self.config.positions(task))
        own = (each for each in self.transfers if each.train_task == task and each.test_task in self.tasks_of(encoder))
        return sorted({position for each in own for position in each.positions})

    def probe_threads(self, encoder: str, cores: int) -> int:
        """Return the cores of one job. A study of few jobs shares each one's layers among them."""
        layers = self.definitions[encoder].layers
        most = {"all": cores, "last": 1}[layers] if isinstance(layers, str) else len(layers)
        jobs = len(self.config.probed_tasks) * len(self.config.classifiers) * len(self.multilayer_encoders)
        return min(most, math.ceil(cores / max(1, jobs)))

    @property
    def transfer_stores(self) -> list[Path]:
        pairs = ((each.test_task, encoder) for each in self.transfers for encoder in self.with_gain_baselines)
        receipts = {self.embedding_receipt(task, encoder) for task, encoder in pairs if task in self.tasks_of(encoder)}
        return sorted(receipts)

    # Checks

    def checked_batches(self, figures: Iterable[str]) -> list[str]:
        """Return the batches whose audits and controls cover these figures."""
        pooled = set(self.pooled_tasks)
        # A figure may have generated tasks beside others, and must then be checked as one.
        if any(pooled & set(tasks) and not pooled >= set(tasks) for tasks in self.config.figures.values()):
            return list(figures)
        return list(dict.fromkeys(ALL_GENERATED if pooled >= set(self.batches[name]) else name for name in figures))

    def check_parts(self, check: str, figures: Iterable[str] = (), classifiers: Iterable[str] = ()) -> list[Path]:
        """Return the tables that make up checks/{check}.tsv, or those of some figures and classifiers."""
        batches = self.checked_batches(figures or self.config.figures)
        parts = {
            "matches": self.filtered_tasks,
            "members": self.series_members,
            "audit": batches,
            "controls": [f"{batch}/{name}" for batch in batches for name in classifiers or self.config.classifiers],
        }
        return [self.out / f"checks/{check}/{part}.tsv" for part in parts[check]]

    def drawing_inputs(self, path: str) -> list[Path]:
        """Return what a figure is drawn from. The paper's figures also wait for their own tasks' checks."""
        drawing, inputs = self.drawings[path], self.drawings.inputs(path)
        if drawing.kind == BARS:
            inputs += self.check_parts("audit", [drawing.name])
            inputs += self.check_parts("controls", [drawing.name], [drawing.classifier])
        return inputs

    @property
    def logs_of_checks(self) -> list[Path]:
        """The logs whose warnings hold for the results, even if an earlier run wrote them."""
        config, batches = self.config, self.checked_batches(self.config.figures)
        names = [
            *(f"check_encoder/{encoder}" for encoder in config.encoders),
            *(f"sentences/{ALL_GENERATED if task in self.pooled_tasks else task}" for task in config.tasks),
            *(f"audit/{batch}" for batch in batches),
            *(name for name in ("summary", "behavior", "interventions", "routes") if name in self.tables),
            *self.comparisons,
            *(f"controls/{batch}/{name}" for batch in batches for name in config.classifiers),
        ]
        return [self.out / f"logs/{name}.log" for name in names]


def usable_as_inputs(paths: Iterable[Path]) -> list[Path]:
    """Keep the paths that can be a rule's inputs. One with braces counts through the job's fingerprint alone."""
    return sorted({path for path in paths if not set(str(path)) & set("{}")})


def local_weights(definition: EncoderDefinition) -> list[Path]:
    """Return those of an encoder's files that are on this machine and in the user's hands."""
    paths = [Path(getattr(definition, key)).expanduser() for key in PINS if hasattr(definition, key)]
    if hub := hub_model(definition):
        paths.append(copy_folder(*hub))
    files = []
    for path in paths:
        if path.is_dir():
            files += [path / name for name in with_named_files(path, (file.name for file in path.iterdir()))]
        else:
            files.append(path)
    return [file for file in files if file.is_file()]


def hub_model(definition: EncoderDefinition) -> tuple[str, str | None] | None:
    """Return the name and revision of a model that is no folder on this machine."""
    model = getattr(definition, "model", None)
    if not model or Path(model).expanduser().is_dir():
        return None
    return model, getattr(definition, "revision", None)
