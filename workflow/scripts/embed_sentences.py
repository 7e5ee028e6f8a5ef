from neighborprobe.encoders.embedding import Embedder
from neighborprobe.formats.receipts import read_receipt, write_receipt
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, wildcards = snakemake.params, snakemake.wildcards
    definition = params.definition | ({"layers": [int(wildcards.layer)]} if wildcards.get("layer") else {})
    weights = read_receipt(snakemake.input.weights)
    embedder = Embedder(wildcards.encoder, definition, weights, snakemake.resources.torch_device, params.seal["code"])
    passing = snakemake.output.get("folder")
    stores = embedder.update_stores(list(snakemake.input.sentences), passing or params.folder)
    if receipt := passing or snakemake.output.get("receipt"):
        write_receipt(receipt, stores)
