from neighborprobe.analysis.gain import settle_baselines, summary_with_gains
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.results import write_table
from neighborprobe.formats.runs import load_runs
from neighborprobe.scheduling.jobs import job, logger

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params = snakemake.params
    tasks = load_tasks(snakemake.input.sentences, params.telling, params.real_text)
    runs, baselines = settle_baselines(load_runs(snakemake.input.receipts), tasks, params.baselines, params.undecided)
    evidence = Evidence(runs, tasks)
    write_table(summary_with_gains(evidence, baselines, params.word_intervals), snakemake.output.summary)
    for task, reason in evidence.tasks_without_intervals().items() if params.word_intervals or baselines else ():
        logger.warning(f"{task} has no interval over words: {reason}.")
