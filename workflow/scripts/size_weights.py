from pathlib import Path

from neighborprobe.encoders.disk import check_room_for_weights
from neighborprobe.formats.files import write_json
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params = snakemake.params
    sizes = check_room_for_weights(params.models, params.dropped, Path(params.seal["outdir"]), snakemake.threads)
    write_json(snakemake.output.sizes, sizes)
