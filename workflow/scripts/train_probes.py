from pathlib import Path

from neighborprobe.formats.receipts import receipt_files, write_receipt
from neighborprobe.formats.weights import weights_file
from neighborprobe.probe.prober import Prober
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, inputs, classifier = snakemake.params, snakemake.input, snakemake.wildcards.classifier
    device, probe, number = snakemake.resources.torch_device, params.probe, snakemake.wildcards.get("run")
    kept = tuple(params.kept_positions)
    prober = Prober(classifier, probe["training"], params.seed, device, params.seal["code"], probe["position"], kept)
    numbers = [int(number)] if number else list(range(probe["runs"]))
    runs = []
    for store in receipt_files(inputs.stores) if inputs.get("stores") else [Path(inputs.store)]:
        if store.stem == snakemake.wildcards.task:
            folder = Path(params.folder, store.parent.name, classifier)
            runs += prober.update_runs(inputs.sentences, store, numbers, folder)
    if receipt := snakemake.output.get("receipt"):
        write_receipt(receipt, [*runs, *(weights_file(run, position) for run in runs for position in kept)])
