from pathlib import Path

from neighborprobe.formats.receipts import read_receipt, write_receipt
from neighborprobe.interventions.intervener import Intervener
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, weights, table = snakemake.params, read_receipt(snakemake.input.weights), snakemake.input.sentences
    name, device = snakemake.wildcards.encoder, snakemake.resources.torch_device
    worker = Intervener(name, params.definition, weights, device, params.seal["code"], params.seed, params.settings)
    controls = worker.update_controls(table, Path(params.folder, "controls.npz"))
    write_receipt(snakemake.output.receipt, [controls, *worker.update_effects(table, params.folder)])
