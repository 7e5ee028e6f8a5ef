from neighborprobe.figures.publishing import publish
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params = snakemake.params
    publish(params.kind, params.subject, params.seal["outdir"], dict(snakemake.output.items()))
