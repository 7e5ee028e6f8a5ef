"""The files that Snakemake and our scripts write for the jobs of a run."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from neighborprobe.errors import InputError
from neighborprobe.scheduling.inputs import fetched_files, local_weights
from neighborprobe.scheduling.plan import Plan


def own_jobs(plan: Plan, jobs: Iterable[Any]) -> list[Any]:
    """Those of Snakemake's jobs that are this workflow's. As a module, it shares the run with other rules."""
    return [
        job
        for job in jobs
        if hasattr(job.rule.params, "seal") and job.log and Path(job.log[0]).is_relative_to(plan.out / "logs")
    ]


def declared_files(job: Any) -> list[Path]:
    """A job's outputs, its log and its benchmark."""
    return [Path(file) for file in (*job.output, *job.log, job.benchmark) if file]


def replaced_by_snakemake(job: Any) -> tuple[list[Path], list[Path]]:
    """The files, and the folders, that Snakemake deletes or overwrites when it runs a job."""
    folders = [Path(output) for output in job.output if output.is_directory]
    updated = [Path(output) for output in job.output if output.flags.get("update")]
    return [file for file in declared_files(job) if file not in folders + updated], folders


def undeclared_files(plan: Plan, job: Any) -> list[Path]:
    """The stores, runs or effects that a job keeps in its `folder`, and for which it declares only a receipt."""
    if not hasattr(job.output, "receipt") or not hasattr(job.rule.params, "folder"):
        return []
    folder, wildcards, script = Path(job.params.folder), job.wildcards, job.params.seal["script"]
    layers = plan.definitions[wildcards.encoder].layers
    if script == "score_behavior":
        return [folder / "behavior.npz"]
    if script == "intervene":
        files, methods = [folder / "controls.npz"], plan.config.interventions.methods
        for method in [*methods, "das_control"] if "das" in methods else methods:
            files += [folder / method / f"layer-{layer}.npz" for layer in _possible_layers(layers, folder / method)]
        return files
    if script == "embed_sentences":
        names = [f"{task}.h5" for task in plan.batches[wildcards.batch]]
    elif script == "take_measure":
        names = [f"{wildcards.classifier}.json"]
    else:
        runs = range(plan.probes[wildcards.classifier].runs)
        names = [f"{wildcards.classifier}/run-{run}.json" for run in runs]
        for position in job.params.kept_positions:
            names += [f"{wildcards.classifier}/weights/{position}/run-{run}.npz" for run in runs]
    return [folder / f"layer-{layer}" / name for layer in _possible_layers(layers, folder) for name in names]


def _possible_layers(layers: list[int] | str, folder: Path) -> list[int]:
    """Which layers "all" and "last" are is not known until the model is loaded, so any that `folder` has counts."""
    if not isinstance(layers, str):
        return layers
    matches = (re.fullmatch(r"layer-(\d+)(\.npz)?", path.name) for path in folder.glob("layer-*"))
    return [int(match[1]) for match in matches if match] or [0]


def input_files(plan: Plan, config_files: Iterable[str | Path]) -> set[Path]:
    """The user's files that a run reads, with links resolved."""
    config = plan.config
    paths = {Path(path) for path in config_files}.union(*plan.task_files.values())
    for name in config.encoders:
        paths.update(local_weights(config.encoder_definitions[name]))
    if config.release:
        paths.update(Path(path).expanduser() for path in config.replication.own_summaries)
    return {path.resolve() for path in paths.difference(fetched_files(config))}


def refuse_inputs_among(outputs: Iterable[Path], inputs: set[Path]) -> None:
    """Raise an error if the run would write over one of the files that it reads."""
    for output in filter(os.path.exists, outputs):
        if output.resolve() in inputs:
            raise InputError(
                f"{output} is an input of this study, and the run would write one of its outputs there. "
                "Move the input, or set another `outdir`."
            )
