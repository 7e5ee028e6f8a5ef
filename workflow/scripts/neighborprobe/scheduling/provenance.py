"""What each job's files are made from: its code, and its settings with the content of the user's files."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

from neighborprobe.errors import InputError
from neighborprobe.extensions import ENCODER_KINDS, FIGURE_KINDS, MEASURES
from neighborprobe.formats.files import file_digest, fingerprint
from neighborprobe.formats.receipts import content_mark
from neighborprobe.scheduling.drawings import Drawings
from neighborprobe.scheduling.fingerprints import STAGES, code_digest, job_digest
from neighborprobe.scheduling.inputs import fetched_files, local_weights, task_files
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.protocols import published_tables

Wildcards = dict[str, str]
# Their files carry fingerprints of their own, and are kept whatever the config selects.
KEEPING = (
    "fetch_release",
    "fetch_weights",
    "embed_sentences",
    "train_probes",
    "take_measure",
    "score_behavior",
    "intervene",
)


class Provenance:
    def __init__(self, plan: Plan, drawings: Drawings) -> None:
        self.plan, self.config, self.drawings = plan, plan.config, drawings
        self.weight_stamps = {
            name: {str(path): self._weight_mark(path) for path in local_weights(self.config.encoder_definitions[name])}
            for name in self.config.encoders
        }
        self._digest = cache(self._input_digest)
        self._candidates = cache(self._sentence_settings)
        self._sentences = cache(self._readable_settings)

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of config.json."""
        files = set().union(*self.plan.task_files.values())
        if self.config.release:
            files |= {*published_tables(self.plan), *map(Path, self.config.replication.own_summaries)}
        return {
            "config": self.config.model_dump(),
            "inputs": {str(path): self._digest(path) for path in sorted(files)},
            "local_weights": self.weight_stamps,
            "code": {stage: code_digest(stage) for stage in STAGES},
        }

    @property
    def code_of_stores_and_runs(self) -> dict[str, str]:
        stages = [*(definition.kind for definition in self.plan.encoders.values()), "probing"]
        stages += ["interventions"] * bool(self.plan.predicting_tasks)
        return {stage: code_digest(stage) for stage in stages}

    def seal(self, script: str, wildcards: Wildcards) -> dict[str, Any]:
        """A job's param. Snakemake overlooks an input that was replaced by an older file, but not a changed param."""
        own = {"script": script, "wildcards": wildcards, "outdir": str(self.plan.out)}
        if script in ("train_probes", "take_measure") and not self.config.keep_embeddings:
            # New stores may have come and gone for another target, and left no file that is newer than this job's.
            own["stores"] = fingerprint(self._encoder(wildcards["encoder"]), self._code("embed_sentences", wildcards))
        return own | {"code": self._code(script, wildcards), "settings": self._settings(script, wildcards)}

    def is_current(self, made_by: dict[str, Any]) -> bool:
        """Whether a job, as the manifest describes it, had the settings that the config now gives it."""
        try:
            return bool(made_by["settings"] == self._settings(made_by["script"], made_by["wildcards"]))
        except (KeyError, ValueError, InputError):
            # The config no longer defines its task, encoder or figure.
            return False

    def clearances(self, encoder: str, tasks: list[str]) -> list[Path]:
        """Empty files that say that the checks have passed for this encoder and these tasks, as they now are.

        Embedding waits for these. If it waited for the checks' own files, each new encoder would rerun all the others.
        """
        own = self._encoder(encoder), code_digest(self.plan.definitions[encoder].kind)
        folder = self.plan.out / "receipts/cleared" / encoder
        return [folder / f"{task}-{fingerprint(own, self._sentences(task))}" for task in tasks]

    @cached_property
    def all_clearances(self) -> list[Path]:
        return [path for encoder in self.plan.definitions for path in self.clearances(encoder, self.config.tasks)]

    def _code(self, script: str, wildcards: Wildcards) -> str:
        if script in ("check_encoder", "embed_sentences", "screen_candidates"):
            kind = self.plan.kind(wildcards["encoder"])
            return job_digest(kind.environment, script, kind.code)
        if script == "train_probes":
            return code_digest("probing")
        if script == "take_measure":
            return job_digest("torch", script, MEASURES[wildcards["measure"]].code)
        if script in ("score_behavior", "intervene"):
            return job_digest("interventions", script, ENCODER_KINDS["transformers"].code)
        if script == "draw_figure":
            return job_digest("tables", script, FIGURE_KINDS[self.drawings[wildcards["drawing"]].kind].code)
        return job_digest("tables", script)

    def _settings(self, script: str, wildcards: Wildcards) -> str | None:
        if script in KEEPING:
            return None
        if script == "size_weights":
            return fingerprint(self.plan.hub_models, self.plan.passing_encoders)
        if script in ("generate_sentences", "import_dataset", "search_treebank"):
            return self._sentences(wildcards["task"])
        if script == "list_candidates":
            return self._candidates(wildcards["task"])
        if script == "screen_candidates":
            encoder = self._encoder(wildcards["encoder"])
            return fingerprint(self._candidates(wildcards["task"]), encoder, self.config.skip_unreadable)
        words = list(map(self._sentences, self.plan.recipes))
        if script == "check_lexicon":
            return fingerprint(words)
        words += map(self._sentences, self.plan.datasets + self.plan.treebanks)
        if script == "check_encoder":
            return fingerprint(words, self._encoder(wildcards["encoder"]))
        if script == "audit_sentences":
            telling = self.plan.telling(self.config.figures[wildcards["figure"]])
            return fingerprint(words, telling, self.plan.real_text, list(map(self._encoder, self.config.encoders)))
        if script == "check_disk":
            return fingerprint(list(map(str, self.all_clearances)), self.plan.batch_share)
        return self._whole_config

    @cached_property
    def _whole_config(self) -> str:
        return fingerprint(self.record)

    def _encoder(self, name: str) -> str:
        return fingerprint(self.plan.encoder_settings(name), self.weight_stamps[self.plan.base_encoder(name)])

    def _readable_settings(self, task: str) -> str:
        """The encoders that try a task's rows decide too what it keeps."""
        if not (encoders := self.plan.screening_encoders(task)):
            return self._candidates(task)
        readers = [(self._encoder(name), self._code("screen_candidates", {"encoder": name})) for name in encoders]
        return fingerprint(self._candidates(task), readers, self.config.skip_unreadable)

    def _sentence_settings(self, task: str) -> str:
        """Also of a task that is defined but not selected."""
        config, digests = self.config, list(map(self._digest, task_files(self.config, task)))
        if task in config.treebanks:
            return fingerprint(config.treebanks[task].source, config.seed, digests, code_digest("treebanks"))
        if task in config.datasets:
            return fingerprint(config.datasets[task].source, config.seed, digests, code_digest("datasets"))
        return fingerprint(config.recipe(task).model_dump(), digests, code_digest("generation"))

    @staticmethod
    def _weight_mark(path: Path) -> str | list[int]:
        try:
            return content_mark(path)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None

    def _input_digest(self, path: Path) -> str:
        if path in fetched_files(self.config):
            return str(self.config.release)
        try:
            return file_digest(path)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
