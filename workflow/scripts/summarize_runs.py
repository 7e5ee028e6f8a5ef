from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import load_tasks
from neighborprobe.files import write_table
from neighborprobe.jobs import job, logger
from neighborprobe.results import load_runs

with job(snakemake.log[0]):
    tasks = load_tasks(snakemake.input.sentences, snakemake.params.telling)
    evidence = Evidence(load_runs(snakemake.input.receipts), tasks)
    write_table(evidence.summary(snakemake.params.word_intervals), snakemake.output.summary)
    for task, reason in evidence.tasks_without_intervals().items() if snakemake.params.word_intervals else ():
        logger.warning(f"{task} has no interval over words: {reason}.")
