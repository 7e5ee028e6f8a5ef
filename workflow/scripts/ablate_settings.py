from neighborprobe.files import write_table
from neighborprobe.jobs import job
from neighborprobe.replication.comparison import ablate

with job(snakemake.log[0]):
    write_table(ablate(snakemake.params.plan), snakemake.output.table)
