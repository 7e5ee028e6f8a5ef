"""Every use of Snakemake that has no public counterpart. These are why the workflow accepts only Snakemake 9.

Settings that Snakemake does offer are in profiles/. `workflow` is the object of that name in the rules. The uses here
give users the following, and tests/scheduling/test_snakemake_internals.py tests most of them:

- Their files are safe. Snakemake deletes a job's outputs before it runs the job, so the manifest must be asked first.
- A small study shares its jobs, while a named target builds only what it needs.
- No more jobs run than there are cores, since each may hold a model. Given -j 8 on 2 cores, Snakemake alone ran 7.
- Each GPU runs one job at a time. A profile's limit for `gpu` would vanish with any --resources.
- Scheduling is cheap. For the paper's 185 jobs, Snakemake took 12.1 s of CPU with its rate limiter and 1.6 s without.
- A repeated key in a config file gets an error, where Snakemake passes over it.
- Two runs can start together, and a results folder can be a link to a scratch disk.
"""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from neighborprobe.encoders.devices import GPU_LOCKS
from neighborprobe.errors import InputError
from neighborprobe.scheduling.install import build_lock
from neighborprobe.scheduling.job import SUPERVISOR
from neighborprobe.scheduling.machine import available_cores, count_gpus
from neighborprobe.scheduling.progress import plain_errors, print_outcome
from neighborprobe.scheduling.results_folder import PlannedJob, ResultsFolder
from neighborprobe.storage.files import ROOT


def given_config_files(workflow: Any) -> list[Any]:
    """Return the paths of the config files that Snakemake has read."""
    return list(workflow.configfiles)


def may_use_cluster(workflow: Any) -> bool:
    """Return whether the run has --jobs, as every run on a cluster has. The executor is not known yet."""
    return bool(workflow.resource_settings.nodes)


def runs_jobs_here(workflow: Any) -> bool:
    """Return whether the jobs run on this machine, or in a dry run would. Call this only once jobs are planned."""
    return workflow.local_exec and not (workflow.dryrun and may_use_cluster(workflow))


def usable_cores(workflow: Any) -> int:
    """Return the number given with --cores, but no more than this machine has."""
    return min(available_cores(), workflow.resource_settings.cores or sys.maxsize)


def gpu_jobs(workflow: Any, cuda: bool) -> int:
    """Return how many jobs may use a GPU at once: the number given as `--resources gpu=N`, or one for each GPU."""
    if "gpu" in workflow.global_resources:
        given = workflow.global_resources["gpu"]
        # Early releases of Snakemake 9 hold the bare number.
        return getattr(given, "value", given)
    return max(1, count_gpus()) if cuda else 1


def fit_to_this_machine(workflow: Any, cores: int, gpus: int) -> None:
    """Limit local jobs to the cores and GPUs that there are. Where jobs run is known only once the run starts."""
    if not workflow.local_exec:
        return
    # On this machine, --jobs is a number of cores.
    workflow.register_resource("_cores", min(cores, workflow.resource_settings.nodes or cores))
    workflow.register_resource("gpu", gpus)
    # The scheduler subtracts a running job's share only of the resources that are listed here.
    workflow.scheduler.global_resources["gpu"] = gpus
    # Each job picks the GPU that has the fewest locks in this folder.
    os.environ[GPU_LOCKS] = tempfile.mkdtemp(prefix="neighborprobe-gpus-")
    atexit.register(shutil.rmtree, os.environ[GPU_LOCKS], ignore_errors=True)
    # The limit is meant for clusters. Each finished job adds a timer that wakes the scheduler every second.
    workflow.scheduler.job_rate_limiter = None


@cache
def take_turns_building() -> None:
    """Make this Snakemake wait while another builds environments, instead of deleting a half-built one as broken."""
    from snakemake.deployment.conda import Env
    from snakemake.exceptions import WorkflowError

    create = Env.create

    def create_in_turn(environment: Any, dryrun: bool = False) -> Any:
        prefix = Path(environment.address)
        is_built = prefix.exists() and prefix.with_suffix(".env_setup_done").exists()
        if dryrun or is_built or environment.is_containerized:
            return create(environment, dryrun)
        try:
            # One lock serves all environments, because conda unpacks their packages into one cache.
            with build_lock(prefix.parent, prefix.parent / ".lock"):
                # No event tells the status line of this.
                print(f"Building {environment.file.get_filename()} (first time only) ...", file=sys.stderr)
                return create(environment, dryrun)
        except InputError as error:
            raise WorkflowError(str(error)) from None

    Env.create = create_in_turn


def supervise(workflow: Any, folder: ResultsFolder) -> None:
    """Have the results folder consulted before jobs are planned, before they start, and when the process ends.

    Snakemake drops a module's `onstart`, `onsuccess` and `onerror`, and has no handler for planning.
    """
    from snakemake.scheduling.job_scheduler import JobScheduler

    os.environ[SUPERVISOR] = str(os.getpid())
    take_turns_building()
    # A cluster's node reads the rules again, while the run goes on.
    if not workflow.is_main_process:
        folder.check_config_is_the_same()
        return
    build_dag, run_jobs = workflow._build_dag, JobScheduler.run

    def build_dag_from_manifest() -> None:
        # The targets are not known while the rules are read.
        if folder.plan.small_tasks and _makes_everything_here(workflow):
            folder.plan.pooled_tasks = folder.plan.small_tasks
            workflow.ruleorder("generate_all_sentences", "generate_sentences")
            workflow.ruleorder("train_all_probes", "train_probes")
        with plain_errors():
            folder.warn_of_other_code()
            workflow.dag.forcefiles.update(map(str, folder.stale_files()))
        build_dag()
        # Snakemake ends by removing empty folders, and fails on one that is a link to a scratch disk.
        workflow.dag.cleanup_workdir = _ignoring_links(workflow.dag.cleanup_workdir)
        with plain_errors():
            folder.check_outputs(_own_jobs(workflow.dag.jobs, folder))

    def make_way_and_run(scheduler: Any, jobs: list[Any], *arguments: Any, **options: Any) -> None:
        if scheduler.workflow is workflow and not (scheduler.dryrun or scheduler.touch):
            # A group of jobs that a cluster runs together has its members in `jobs`.
            members = [member for job in jobs for member in getattr(job, "jobs", [job])]
            with plain_errors():
                folder.make_way(_own_jobs(members, folder))
        run_jobs(scheduler, jobs, *arguments, **options)

    def finish(working_folder: Path) -> None:
        # After --directory, Snakemake has gone back to where it started, and `outdir` may mean another folder there.
        os.chdir(working_folder)
        if folder.has_begun:
            folder.finish()
        print_outcome(folder)

    workflow._build_dag, JobScheduler.run = build_dag_from_manifest, make_way_and_run
    atexit.register(finish, Path.cwd())


def _ignoring_links(cleanup: Callable[[], None]) -> Callable[[], None]:
    def clean_up() -> None:
        with suppress(NotADirectoryError):
            cleanup()

    return clean_up


def _own_jobs(jobs: Iterable[Any], folder: ResultsFolder) -> list[PlannedJob]:
    """Describe those of Snakemake's jobs that are ours. As a module, we share the run with other rules."""
    own = []
    for job in jobs:
        parameters = job.rule.params.get("job")
        if getattr(parameters, "plan", None) is not folder.plan:
            continue
        if not Path(job.log[0]).is_relative_to(folder.path / "logs"):
            raise InputError(
                f"The rule {job.rule.name} would write outside {folder.path}. "
                "To move the results, set `outdir` in the config, and give the module no `prefix`."
            )
        folders = [Path(output) for output in job.output if output.is_directory]
        updated = [Path(output) for output in job.output if output.flags.get("update")]
        declared = [Path(file) for file in (*job.output, *job.log, job.benchmark) if file]
        files = [file for file in declared if file not in folders + updated]
        own.append(PlannedJob(parameters.stage, dict(job.wildcards.items()), files, folders, updated))
    return own


def _makes_everything_here(workflow: Any) -> bool:
    """Return whether this run is for our default target on one machine. As a module, we cannot know the target."""
    settings = workflow.dag_settings
    has_targets = settings.targets or settings.target_jobs or settings.forcerun or settings.until
    is_main_workflow = Path(workflow.main_snakefile).resolve() == ROOT / "Snakefile"
    return is_main_workflow and not has_targets and not may_use_cluster(workflow)
