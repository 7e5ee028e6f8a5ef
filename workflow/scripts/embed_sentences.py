from pathlib import Path

from neighborprobe.encoders.embed import Embedder
from neighborprobe.scheduling.job import running
from neighborprobe.storage.manifest import read_receipt, write_receipt

with running(snakemake.params.job, snakemake.log[0]) as job:
    name, weights = snakemake.wildcards.encoder, read_receipt(snakemake.input.weights)
    embedder = Embedder(name, job.settings["definition"], weights, snakemake.resources.torch_device, job.code)
    temporary = snakemake.output.get("folder")
    folder = Path(temporary) if temporary else job.outdir / "embeddings" / name
    stores = embedder.update_stores(job.manifest, list(map(Path, snakemake.input.sentences)), folder)
    if receipt := temporary or snakemake.output.get("receipt"):
        write_receipt(receipt, stores)
