from pathlib import Path

from neighborprobe.encoders.disk import check_disk
from neighborprobe.formats.files import read_json, write_json
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], [snakemake.output.sizes], snakemake.params.seal):
    sizes = {encoder: size for path in snakemake.input.sizes for encoder, size in read_json(path).items()}
    params, weights = snakemake.params, [size for path in snakemake.input.weights for size in read_json(path).values()]
    check_disk(sizes, Path(params.seal["outdir"]), weights, params.at_once, params.batch_share)
    write_json(snakemake.output.sizes, sizes)
