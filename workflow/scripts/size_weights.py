from neighborprobe.encoders.disk import check_space_for_weights
from neighborprobe.scheduling.job import running
from neighborprobe.storage.files import write_json

with running(snakemake.params.job, snakemake.log[0]) as job:
    sizes = check_space_for_weights(job.settings["models"], job.settings["temporary"], job.outdir, snakemake.threads)
    write_json(snakemake.output.sizes, sizes)
