from neighborprobe.encoders.disk import check_disk
from neighborprobe.scheduling.job import running
from neighborprobe.storage.files import read_json, write_json

with running(snakemake.params.job, snakemake.log[0]) as job:
    sizes = {encoder: size for path in snakemake.input.sizes for encoder, size in read_json(path).items()}
    weights = [size for path in snakemake.input.weights for size in read_json(path).values()]
    check_disk(sizes, job.outdir, weights, snakemake.threads, job.settings["batch_share"])
    write_json(snakemake.output.sizes, sizes)
