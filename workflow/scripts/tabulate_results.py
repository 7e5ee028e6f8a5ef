from neighborprobe.analysis.results import Results
from neighborprobe.analysis.tables import write_tables
from neighborprobe.scheduling.job import running

with running(snakemake.params.job, snakemake.log[0]) as job:
    write_tables(Results(job.outdir), snakemake.output)
