from neighborprobe.analysis.audit import audit_table
from neighborprobe.analysis.results import Results
from neighborprobe.scheduling.job import running
from neighborprobe.storage.tables import write_table

with running(snakemake.params.job, snakemake.log[0]) as job:
    write_table(audit_table(Results(job.outdir), job.settings["tasks"]), snakemake.output.audit)
