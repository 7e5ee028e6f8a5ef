from pathlib import Path

from neighborprobe.formats.receipts import read_receipt, write_receipt
from neighborprobe.interventions.intervener import Intervener
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, weights = snakemake.params, read_receipt(snakemake.input.weights)
    name, device = snakemake.wildcards.encoder, snakemake.resources.torch_device
    worker = Intervener(name, params.definition, weights, device, params.seal["code"], 0, {"methods": []})
    behavior = worker.update_behavior(snakemake.input.sentences, Path(params.folder, "behavior.npz"))
    write_receipt(snakemake.output.receipt, [behavior])
