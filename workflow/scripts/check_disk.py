from pathlib import Path

from neighborprobe.encoders.preflight import check_disk
from neighborprobe.formats.files import read_json, write_json
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], [snakemake.output.sizes], snakemake.params.seal):
    sizes = {encoder: size for path in snakemake.input.sizes for encoder, size in read_json(path).items()}
    check_disk(sizes, Path(snakemake.params.seal["outdir"]))
    write_json(snakemake.output.sizes, sizes)
