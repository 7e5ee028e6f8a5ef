from neighborprobe.encoders.embedding import Embedder
from neighborprobe.formats.files import read_json
from neighborprobe.formats.receipts import write_receipt
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, wildcards = snakemake.params, snakemake.wildcards
    definition = params.definition | ({"layers": [int(wildcards.layer)]} if wildcards.get("layer") else {})
    weights = read_json(snakemake.input.weights)
    embedder = Embedder(wildcards.encoder, definition, weights, snakemake.resources.torch_device, params.seal["code"])
    stores = embedder.update_stores(list(snakemake.input.sentences), params.folder)
    if receipt := snakemake.output.get("receipt"):
        write_receipt(receipt, stores)
