# In: the config. Out: the plan, and the names and helper functions that the other rule files share.

import re

from neighborprobe.config import PAPER_FIGURES, load_config, release
from neighborprobe.config.loading import check_config_files
from neighborprobe.registry import BARS, COMPARISON
from neighborprobe.replication import protocols
from neighborprobe.scheduling import snakemake_internals, stages
from neighborprobe.scheduling.machine import check_platform, choose_cuda, environment_path
from neighborprobe.scheduling.plan import ALL_GENERATED, Plan, usable_as_inputs
from neighborprobe.scheduling.results_folder import ResultsFolder

with plain_errors():
    check_config_files(snakemake_internals.given_config_files(workflow), config)
    CONFIG = load_config(config)
    CUDA = choose_cuda(CONFIG.device)
    # With --jobs, the GPU may be a cluster's.
    check_platform(
        CONFIG.device,
        {name: CONFIG.encoder_definitions[name].kind for name in CONFIG.encoders},
        uses_own_gpu=CUDA and not snakemake_internals.may_use_cluster(workflow),
    )
    PLAN = Plan(CONFIG)
    CHECK_MARKERS = stages.all_check_markers(PLAN)
    snakemake_internals.supervise(workflow, ResultsFolder(PLAN, snakemake_internals.given_config_files(workflow)))

OUT = PLAN.out
CONFIG_FILE = OUT / "config.json"
TABLES = str(environment_path("tables"))
TORCH = str(environment_path("torch", CUDA))
INTERVENTIONS = str(environment_path("interventions", CUDA))

CORES = snakemake_internals.usable_cores(workflow)
GPU_JOBS = snakemake_internals.gpu_jobs(workflow, CUDA)
# Two jobs at once keep the cores busy while one of them loads its model. More GPUs take more.
AT_ONCE = max(2, GPU_JOBS if CUDA else 0)
MODEL_THREADS = max(1, CORES // max(1, min(AT_ONCE, len(CONFIG.figures) * len(PLAN.encoders))))
INTERVENTION_THREADS = max(1, CORES // max(1, min(AT_ONCE, len(PLAN.effects_receipts))))
ROUTE_THREADS = max(1, CORES // max(1, min(AT_ONCE, len(PLAN.route_receipts))))

# Priorities, from the highest down. Steps that can fail do so before the long ones start, which have priority 0.
SAVES_CONFIG = 400
CHECKS_INPUTS = 300
SIZES_DOWNLOADS = 299
DOWNLOADS = 200
CHECKS_ENCODERS = 100
# Jobs that let a store go come before those that make more.
USES_STORES = 0 if CONFIG.keep_embeddings else 2
PREPARES_SENTENCES = 1
DOWNLOADS_WHEN_IDLE = -1


onstart:
    snakemake_internals.fit_to_this_machine(workflow, CORES, GPU_JOBS)


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    task=one_of(CONFIG.tasks),
    encoder=one_of(PLAN.definitions),
    classifier=one_of(PLAN.probes),
    batch=one_of(PLAN.batches),
    measure=one_of(CONFIG.analysis.measures),
    analysis=one_of(PLAN.analyses),
    check="controls|audit|matches|members",
    layer=r"\d+",
    run=r"\d+",


def planned(stage):
    """Return the one param of every rule: the job's settings and fingerprint, from the table of stages."""

    # Snakemake does not compare a param that takes `output` with its last value. The manifest does that.
    def parameters(wildcards, output):
        return stages.job_parameters(PLAN, stage, dict(wildcards.items()), output)

    parameters.plan, parameters.stage = PLAN, stage
    return parameters


def encoder_environment(wildcards):
    return str(environment_path(PLAN.kind(wildcards.encoder).environment, CUDA))


def encoder_gpus(wildcards):
    # A split model has one machine's GPUs to itself. On a cluster, the profile says how many it gets.
    is_here = snakemake_internals.runs_jobs_here(workflow)
    if CUDA and is_here and PLAN.encoder_settings(wildcards.encoder).get("device_map"):
        return GPU_JOBS
    return int(CUDA and PLAN.kind(wildcards.encoder).is_network)


def embedding_threads(wildcards):
    # The few jobs of a small study differ too much in length to share the cores evenly.
    if wildcards.get("batch") == ALL_GENERATED and PLAN.kind(wildcards.encoder).is_network:
        return CORES
    return MODEL_THREADS


def weights_receipt(wildcards):
    return PLAN.weights_receipt(wildcards.encoder)


def embedding_receipt(wildcards):
    return PLAN.embedding_receipt(wildcards.task, wildcards.encoder)


def batch_sentences(wildcards):
    return PLAN.sentence_tables(PLAN.batches[wildcards.batch])


def passed_checks(wildcards):
    """Return the files that show that an encoder has been checked on a job's task, or on its batch of tasks."""
    tasks = [wildcards.task] if wildcards.get("task") else PLAN.batches[wildcards.batch]
    return stages.check_markers(PLAN, wildcards.encoder, tasks) + PLAN.own_check(wildcards.encoder)


def figure_files(kind):
    """Return a figure's outputs, with its PNG marked for `snakemake --report`."""
    files = PLAN.drawings.outputs(kind)
    files["png"] = report(
        files["png"],
        caption="captions/figure.rst",
        category="Figures",
        subcategory=lambda wildcards: PLAN.drawings[wildcards.drawing].kind,
    )
    return files


def drawing_inputs(wildcards):
    with plain_errors():
        return PLAN.drawing_inputs(wildcards.drawing)


def ablation_receipts(wildcards):
    most_changed_cells = checkpoints.compare_protocols.get().output.most_changed_cells
    return protocols.receipts_of(protocols.ablation_plan(PLAN, most_changed_cells))
