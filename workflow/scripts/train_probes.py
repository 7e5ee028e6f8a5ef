from pathlib import Path

from neighborprobe.formats.receipts import receipt_files, write_receipt
from neighborprobe.probe.prober import Prober
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0]):
    params, inputs, classifier = snakemake.params, snakemake.input, snakemake.wildcards.classifier
    device = snakemake.resources.torch_device
    prober = Prober(classifier, params.training, params.seed, device, params.code, params.position)
    runs = []
    for store in receipt_files(inputs.stores) if inputs.get("stores") else [Path(inputs.store)]:
        if store.stem == snakemake.wildcards.task:
            folder = Path(params.folder, store.parent.name, classifier)
            runs += prober.update_runs(inputs.sentences, store, params.runs, folder)
    if receipt := snakemake.output.get("receipt"):
        write_receipt(receipt, runs)
