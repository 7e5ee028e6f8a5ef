from neighborprobe.formats.files import write_json
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    write_json(snakemake.output.config, {"format_version": 1, **snakemake.params.record})
