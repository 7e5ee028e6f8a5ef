"""Two moments of a run for which Snakemake has no handler that also works in a module."""

from collections.abc import Callable
from typing import Any

from neighborprobe.scheduling.requirements import plain_errors

JobsHandler = Callable[[list[Any]], None]


def after_planning(workflow: Any, handler: JobsHandler) -> None:
    """Have `handler` called with all jobs once they are known, in a dry run too."""
    build = workflow._build_dag

    def build_and_report() -> None:
        build()
        with plain_errors():
            handler(list(workflow.dag.jobs))

    workflow._build_dag = build_and_report


def before_jobs(workflow: Any, handler: JobsHandler) -> None:
    """Have `handler` called with the jobs that are about to start, before Snakemake deletes their outputs and logs."""
    from snakemake.scheduling.job_scheduler import JobScheduler

    run = JobScheduler.run

    def report_and_run(scheduler: Any, jobs: list[Any], *arguments: Any, **options: Any) -> None:
        if scheduler.workflow is workflow and not (scheduler.dryrun or scheduler.touch):
            with plain_errors():
                # A group of jobs that a cluster runs together has its members in `jobs`.
                handler([member for job in jobs for member in getattr(job, "jobs", [job])])
        run(scheduler, jobs, *arguments, **options)

    JobScheduler.run = report_and_run
