# In: the config. Out: the names and helper functions that the other rule files share.

import re
from contextlib import suppress

from neighborprobe.config import PAPER_FIGURES, load_config
from neighborprobe.config.release import release_folder
from neighborprobe.extensions import BARS, FIGURE_KINDS
from neighborprobe.scheduling import job_files, protocols, usage
from neighborprobe.scheduling.drawings import Drawings
from neighborprobe.scheduling.gpus import gpu_jobs
from neighborprobe.scheduling.inputs import check_config_files, fetched_files
from neighborprobe.scheduling.machine import choose_cuda, usable_cores
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.platforms import check_platform, environment_path
from neighborprobe.scheduling.provenance import Provenance
from neighborprobe.scheduling.reporting import report_design
from neighborprobe.scheduling.supervision import ResultsFolder, job_name

with plain_errors():
    check_config_files(workflow.configfiles, config)
    CONFIG = load_config(config)
    CUDA = choose_cuda(CONFIG.device)
    # With --jobs, the GPU may be a cluster's.
    check_platform(
        CONFIG.device,
        {name: CONFIG.encoder_definitions[name].kind for name in CONFIG.encoders},
        uses_own_gpu=CUDA and not workflow.resource_settings.nodes,
    )
    PLAN = Plan(CONFIG)
    DRAWINGS = Drawings(PLAN)
    PROVENANCE = Provenance(PLAN, DRAWINGS)
    RECORD = PROVENANCE.record
    INPUTS = job_files.input_files(PLAN, workflow.configfiles)
    # Snakemake would make such an input from itself. The other outputs are looked at once the jobs are known.
    job_files.refuse_inputs_among([*PLAN.sentence_tables(CONFIG.tasks), *PLAN.tables.values(), *DRAWINGS.files], INPUTS)

OUT = PLAN.out
RESULTS = ResultsFolder(OUT)
CORES = usable_cores(workflow.resource_settings.cores)
GPU_JOBS = gpu_jobs(workflow.global_resources, CUDA)
# Two jobs at once keep the cores busy while one of them loads its model. More GPUs take more.
AT_ONCE = max(2, GPU_JOBS if CUDA else 0)
MODEL_THREADS = max(1, CORES // max(1, min(AT_ONCE, len(CONFIG.figures) * len(PLAN.encoders))))
INTERVENTION_THREADS = max(1, CORES // max(1, min(AT_ONCE, len(PLAN.examination_receipts("intervene")))))
PREPARED = [name for name in CONFIG.encoders if name not in PLAN.passing_encoders]
TABLES = str(environment_path("tables"))
TORCH = str(environment_path("torch", CUDA))
# The priority of steps that can fail, and should do so before the long ones start.
EARLY = 100
# Jobs that let a store go come before those that make more.
USES_STORES = 0 if CONFIG.keep_embeddings else 2


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    task=one_of(CONFIG.tasks),
    encoder=one_of(PLAN.definitions),
    classifier=one_of(PLAN.probes),
    figure=one_of(CONFIG.figures),
    batch=one_of(PLAN.batches),
    measure=one_of(CONFIG.analysis.measures),
    analysis=one_of(PLAN.analyses),
    check="controls|audit|matches|members",
    layer=r"\d+",
    run=r"\d+",


def sealed(script):
    """The param that reruns a job when its code or settings change, or when one of its files is damaged."""

    def seal(wildcards):
        named = dict(wildcards.items())
        repairs = RESULTS.repair_mark(job_name(script, named))
        return PROVENANCE.seal(script, named) | {"repairs": repairs}

    return seal


def fixed(value):
    """A param in which Snakemake looks for no wildcards."""
    return lambda wildcards: value


def encoder_settings(wildcards):
    return PLAN.encoder_settings(wildcards.encoder)


def encoder_environment(wildcards):
    return str(environment_path(PLAN.kind(wildcards.encoder).environment, CUDA))


def encoder_gpus(wildcards):
    # A split model has one machine's GPUs to itself. On a cluster, the profile says how many it gets.
    is_here = workflow.local_exec and not (workflow.dryrun and workflow.resource_settings.nodes)
    if CUDA and is_here and encoder_settings(wildcards).get("device_map"):
        return GPU_JOBS
    return int(CUDA and PLAN.kind(wildcards.encoder).is_network)


def weights_receipt(wildcards):
    return PLAN.weights_receipt(wildcards.encoder)


def clearances(encoder, tasks):
    return PROVENANCE.clearances(encoder, tasks) + PLAN.own_check(encoder)


def embedding_receipt(wildcards):
    return PLAN.embedding_receipt(wildcards.task, wildcards.encoder)


def figure_sentences(wildcards):
    return PLAN.sentence_tables(CONFIG.figures[wildcards.figure])


def figure_telling(wildcards):
    return PLAN.telling(CONFIG.figures[wildcards.figure])


def drawing_inputs(wildcards):
    with plain_errors():
        return DRAWINGS.inputs(wildcards.drawing)


def ablation_plan(wildcards):
    moving_most = checkpoints.compare_protocols.get().output.moving_most
    return protocols.ablation_plan(PLAN, moving_most)


def check_outputs(jobs):
    """Stop the run if it would write over a file of the user's."""
    files = []
    for job in job_files.own_jobs(PLAN, jobs):
        files += job_files.declared_files(job) + job_files.undeclared_files(PLAN, job)
    job_files.refuse_inputs_among(files, INPUTS)
    RESULTS.refuse_foreign_files(files)


def make_way(jobs):
    for job in job_files.own_jobs(PLAN, jobs):
        if not RESULTS.has_begun:
            RESULTS.begin_run(PROVENANCE.is_current, INPUTS, PLAN.temporary_folders)
        RESULTS.make_way(*job_files.replaced_by_snakemake(job))


def last_words(terminal):
    if RESULTS.has_begun:
        # On a full disk, the journals stay as they are.
        with suppress(OSError):
            RESULTS.finish_manifest()
            usage.correct_benchmarks(OUT, RESULTS.written_logs())
    if terminal.log:
        terminal.close(PROVENANCE.is_current, PLAN.logs_of_checks)
    elif RESULTS.has_begun:
        RESULTS.end_run(PLAN.logs_of_checks)
