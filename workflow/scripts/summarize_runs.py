from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.results import write_table
from neighborprobe.formats.runs import load_runs
from neighborprobe.scheduling.jobs import job, logger

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    tasks = load_tasks(snakemake.input.sentences, snakemake.params.telling)
    evidence = Evidence(load_runs(snakemake.input.receipts), tasks)
    write_table(evidence.summary(snakemake.params.word_intervals), snakemake.output.summary)
    for task, reason in evidence.tasks_without_intervals().items() if snakemake.params.word_intervals else ():
        logger.warning(f"{task} has no interval over words: {reason}.")
