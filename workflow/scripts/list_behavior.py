from neighborprobe.analysis.intervention_tables import list_behavior
from neighborprobe.analysis.results import Results
from neighborprobe.scheduling.job import running
from neighborprobe.storage.tables import write_table

with running(snakemake.params.job, snakemake.log[0]) as job:
    results, task, encoder = Results(job.outdir), snakemake.wildcards.task, snakemake.wildcards.encoder
    write_table(list_behavior(results.sentences(task), results.behavior(task, encoder)), snakemake.output.table)
