# In: the results folder as it is. Out: config.json, and a run that fits the folder and the machine.
#
# Each use of `workflow` here has no public counterpart. docs/development.md gives the reasons and the tests.

import atexit
import os

from neighborprobe.scheduling import hooks, warm_start
from neighborprobe.scheduling.building import take_turns_building
from neighborprobe.scheduling.gpus import offer_seats
from neighborprobe.scheduling.jobs import SUPERVISOR
from neighborprobe.scheduling.terminal import Terminal, wants_status_line

os.environ[SUPERVISOR] = str(os.getpid())
take_turns_building()

# A cluster's node reads the rules again, while the run goes on.
if workflow.is_main_process:
    with plain_errors():
        RESULTS.reopen()
    hooks.after_planning(workflow, check_outputs)
    hooks.before_jobs(workflow, make_way)
    RESULTS.explain_redoing(PROVENANCE.code_of_stores_and_runs)
    TERMINAL = Terminal(logger, RESULTS)
    if wants_status_line(workflow.output_settings):
        logger.addFilter(TERMINAL)

    # Snakemake would drop `onsuccess` and `onerror` when this workflow is a module.
    atexit.register(last_words, TERMINAL)


onstart:
    # Only now is it known where the jobs run. On this machine, --jobs is a number of cores.
    if workflow.local_exec:
        workflow.register_resource("_cores", usable_cores(CORES, workflow.resource_settings.nodes))
        workflow.register_resource("gpu", GPU_JOBS)
        # The scheduler subtracts a running job's share only of the resources that are listed here.
        workflow.scheduler.global_resources["gpu"] = GPU_JOBS
        offer_seats()
        # The limit is meant for clusters. Its timers multiply with each job, and come to cost 15% of a core.
        workflow.scheduler.job_rate_limiter = None
        warm_start.offer(uses_gpu=CUDA)
        atexit.register(warm_start.withdraw)


if not RESULTS.is_claimed:

    # Every stage depends on this, so results that were made from another folder are looked over.
    rule claim_results:
        input:
            RESULTS.newer_input,
        output:
            RESULTS.owner_file,
        log:
            OUT / "logs/claim_results.log",
        localrule: True
        conda:
            TABLES
        params:
            seal=sealed("claim_results"),
        script:
            "../workflow/scripts/claim_results.py"


rule save_config:
    input:
        RESULTS.owner_file,
    output:
        config=RESULTS.config_file,
    log:
        OUT / "logs/save_config.log",
    priority: 4 * EARLY
    localrule: True
    conda:
        TABLES
    params:
        record=fixed(RECORD),
        seal=sealed("save_config"),
    script:
        "../workflow/scripts/save_config.py"
