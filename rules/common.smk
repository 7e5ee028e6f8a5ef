"""In: the config. Out: the names, settings and handlers that the other rule files share."""

import itertools
import os
import re
import sys
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

from snakemake.exceptions import WorkflowError

sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent / "workflow/scripts"))

from neighborprobe.formats.places import cache_folder
from neighborprobe.config import PAPER_FIGURES, load_config, release
from neighborprobe.config.baselines import encoders_to_run, mapped_encoders, plan_baselines
from neighborprobe.scheduling.inputs import fetched_files, local_weights, task_files
from neighborprobe.replication.ladder import ladder, released_cells
from neighborprobe.config.loading import refuse_repeated_keys
from neighborprobe.scheduling.fingerprints import STAGES, code_digest, environment_file
from neighborprobe.errors import InputError
from neighborprobe.formats.files import file_digest, read_json
from neighborprobe.scheduling.jobs import SUPERVISOR, available_cores
from neighborprobe.formats.receipts import stamp
from neighborprobe.scheduling.supervision import ResultsFolder, count_gpus


@contextmanager
def plain_errors():
    try:
        yield
    except InputError as error:
        print(f"ERROR: {error}", file=sys.stderr, flush=True)
        # Snakemake would wrap any exception in a traceback.
        os._exit(1)


with plain_errors():
    for path in workflow.configfiles:
        refuse_repeated_keys(Path(path))
    CONFIG = load_config(config)
    ENCODERS = encoders_to_run(CONFIG)
    TASK_FILES = {task: task_files(CONFIG, task) for task in CONFIG.tasks}
    OUT = Path(CONFIG.outdir).expanduser()
    RESULTS = ResultsFolder(OUT)
    if workflow.is_main_process:
        RESULTS.reopen()

Probe = namedtuple("Probe", "training position runs")
LADDERS = {encoder: ladder(CONFIG, encoder) for encoder in CONFIG.encoders if CONFIG.release}
# Every encoder and classifier that a rule can be asked for. The variants serve the replication.
DEFINITIONS = {rung.encoder: rung.definition for rungs in LADDERS.values() for rung in rungs} | ENCODERS
PROBES = {name: Probe(CONFIG.probe_settings(name), None, CONFIG.runs) for name in CONFIG.classifiers} | {
    rung.classifier(CONFIG, position): Probe(
        rung.probe_settings(CONFIG), position, CONFIG.replication.runs
    )
    for rungs in LADDERS.values()
    for rung in rungs
    for task in CONFIG.tasks
    for position in CONFIG.positions(task)
}
# The tasks that one job embeds. A variant is wanted for single cells, so it goes task by task.
BATCHES = CONFIG.figures | {f"only+{task}": [task] for task in CONFIG.tasks}

FETCHED = fetched_files(CONFIG)
# Snakemake overlooks an input that was replaced by an older file, so these are params too.
INPUT_DIGESTS = {
    str(path): CONFIG.release if path in FETCHED else file_digest(path) for path in set().union(*TASK_FILES.values())
}
WEIGHT_STAMPS = {
    name: {str(path): stamp(path) for path in local_weights(definition)}
    for name, definition in CONFIG.encoder_definitions.items()
    if name in CONFIG.encoders
}

FIGURE_OF = {task: figure for figure, tasks in CONFIG.figures.items() for task in tasks}
TABLES = environment_file("summary")
# A cluster's node reads this file again, and must choose the environments that the login node built.
if workflow.is_main_process:
    os.environ["NEIGHBORPROBE_GPUS"] = str(count_gpus())
CUDA = CONFIG.device == "cuda" or (CONFIG.device == "auto" and os.environ.get("NEIGHBORPROBE_GPUS", "0") != "0")
if CUDA and not count_gpus():
    # On a cluster's login node, conda would find no driver and refuse the CUDA builds.
    os.environ.setdefault("CONDA_OVERRIDE_CUDA", "12.9")
# Steps that can fail go first and take every core, so that they stop a run before its long work.
# As inputs they would rerun finished jobs, and ancient() inputs make Snakemake overlook changed settings.
EARLY = 100

# On one machine, run no more threads than it has cores, and one job at a time on its GPU.
ON_ONE_MACHINE = workflow.resource_settings.nodes is None
CORES = workflow.resource_settings.cores or available_cores()
if ON_ONE_MACHINE:
    CORES = min(CORES, available_cores())
    workflow.register_resource("_cores", CORES)
    os.environ[SUPERVISOR] = str(os.getpid())
    if CUDA and "gpu" not in workflow.global_resources:
        workflow.register_resource("gpu", 1)

if not workflow.deployment_settings.conda_prefix:
    workflow.deployment_settings.conda_prefix = cache_folder() / "envs"


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    task=one_of(CONFIG.tasks),
    encoder=one_of(DEFINITIONS),
    classifier=one_of(PROBES),
    figure=one_of(CONFIG.figures),
    batch=one_of(BATCHES),
    layer=r"\d+",
    run=r"\d+",


def input_digests(wildcards):
    return [INPUT_DIGESTS[str(path)] for path in TASK_FILES[wildcards.task]]


def repair_mark(receipt):
    return lambda wildcards: RESULTS.repair_mark(receipt(**wildcards))


def sentence_tables(tasks):
    return [OUT / f"sentences/{task}.tsv" for task in tasks]


def embedding_receipt(encoder, batch):
    return OUT / f"receipts/embed/{encoder}/{batch}.json"


def weights_receipt(encoder):
    return OUT / f"receipts/weights/{encoder}.json"


def probe_receipt(task, encoder, classifier):
    return OUT / f"receipts/probe/{task}/{encoder}/{classifier}.json"


def probe_receipts(tasks, classifiers=CONFIG.classifiers, encoders=CONFIG.encoders):
    return [
        probe_receipt(task, encoder, classifier)
        for task in tasks
        for encoder in encoders
        for classifier in classifiers
    ]


rule claim_results:
    output:
        RESULTS.owner_file,
    params:
        owner=lambda wildcards: RESULTS.owner,
    log:
        OUT / "logs/claim_results.log",
    localrule: True
    conda:
        TABLES
    shell:
        "echo {params.owner} > {output:q} 2> {log:q}"


# Every table and figure depends on this file. Snakemake does not rebuild what a failed job left missing
# unless something later needs it, so without this, old results would outlast a change that led to a failure.
rule save_config:
    input:
        RESULTS.owner_file,
    output:
        config=OUT / "config.json",
    params:
        record={
            "config": CONFIG.model_dump(),
            "inputs": dict(sorted(INPUT_DIGESTS.items())),
            "local_weights": WEIGHT_STAMPS,
            "code": {stage: code_digest(stage) for stage in STAGES},
        },
    log:
        OUT / "logs/save_config.log",
    priority: 4 * EARLY
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/save_config.py"


onstart:
    with plain_errors():
        RESULTS.begin_run()
    if ON_ONE_MACHINE:
        # The limit is meant for clusters. Its timers multiply with each finished job, and come to cost 15% of a core.
        workflow.scheduler.job_rate_limiter = None


onsuccess:
    RESULTS.repeat_warnings(
        [OUT / f"logs/check_encoder/{encoder}.log" for encoder in CONFIG.encoders]
        + [OUT / f"logs/sentences/{task}.log" for task in CONFIG.tasks]
        + [OUT / f"logs/audit/{figure}.log" for figure in CONFIG.figures]
        + [OUT / "logs/summary.log"]
        + [OUT / f"logs/controls/{figure}/{name}.log" for figure in CONFIG.figures for name in CONFIG.classifiers]
    )


onerror:
    RESULTS.repeat_errors()
