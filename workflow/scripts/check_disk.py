from pathlib import Path

from neighborprobe.files import read_json, write_json
from neighborprobe.jobs import job
from neighborprobe.preflight import check_disk

with job(snakemake.log[0]):
    sizes = {encoder: size for path in snakemake.input for encoder, size in read_json(path).items()}
    check_disk(sizes, Path(snakemake.params.outdir))
    write_json(snakemake.output.sizes, sizes)
