from neighborprobe.analysis.results import Results
from neighborprobe.replication.verdicts import claims_table
from neighborprobe.scheduling.job import running
from neighborprobe.storage.tables import write_table

with running(snakemake.params.job, snakemake.log[0]) as job:
    write_table(claims_table(Results(job.outdir)), snakemake.output.table)
