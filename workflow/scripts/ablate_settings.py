from neighborprobe.formats.results import write_table
from neighborprobe.replication.comparison import ablate
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    write_table(ablate(snakemake.params.plan), snakemake.output.table)
