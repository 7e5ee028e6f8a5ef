from pathlib import Path

from neighborprobe.config.routes import Routes
from neighborprobe.routes.trace import Tracer
from neighborprobe.scheduling.job import running
from neighborprobe.storage.manifest import read_receipt, write_receipt

with running(snakemake.params.job, snakemake.log[0]) as job:
    name, settings = snakemake.wildcards.encoder, job.settings
    tracer = Tracer(
        name,
        settings["definition"],
        read_receipt(snakemake.input.weights),
        snakemake.resources.torch_device,
        job.code,
        Path(snakemake.input.sentences),
        settings["revealing_positions"],
        Routes(**settings["routes"]),
        settings["training"],
        settings["seed"],
    )
    folder = job.outdir / "routes" / snakemake.wildcards.task / name
    write_receipt(snakemake.output.receipt, tracer.update(job.manifest, folder))
