from functools import partial
from pathlib import Path

from neighborprobe.formats.receipts import receipt_files, write_receipt
from neighborprobe.formats.weights import weights_file
from neighborprobe.probe.prober import Prober
from neighborprobe.scheduling.jobs import job
from neighborprobe.scheduling.sharing import share_out

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, inputs, wildcards = snakemake.params, snakemake.input, snakemake.wildcards
    device, probe, number = snakemake.resources.torch_device, params.probe, wildcards.get("run")
    kept, code = tuple(params.kept_positions), params.seal["code"]
    prober = Prober(
        wildcards.classifier, probe["training"], params.seed, device, code, probe["position"], kept, threads=1
    )
    numbers = [int(number)] if number else list(range(probe["runs"]))
    stores = receipt_files(inputs.stores) if inputs.get("stores") else [Path(inputs.store)]
    layers = [store for store in stores if store.stem == wildcards.task]
    update = partial(prober.update_layer, str(inputs.sentences), numbers, params.folder)
    runs = [run for own in share_out(update, layers, snakemake.threads if device != "cuda" else 1) for run in own]
    if receipt := snakemake.output.get("receipt"):
        write_receipt(receipt, [*runs, *(weights_file(run, position) for run in runs for position in kept)])
