from neighborprobe.scheduling.job import running
from neighborprobe.storage.files import write_json

with running(snakemake.params.job, snakemake.log[0]) as job:
    write_json(snakemake.output.config, job.settings)
