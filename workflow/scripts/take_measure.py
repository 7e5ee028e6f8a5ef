from pathlib import Path

from neighborprobe.analysis.measuring import update_measure
from neighborprobe.analysis.units import as_task
from neighborprobe.formats.receipts import receipt_files, write_receipt
from neighborprobe.formats.sentences import read_sentences
from neighborprobe.probe.prober import Prober
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, classifier = snakemake.params, snakemake.wildcards.classifier
    task = as_task(read_sentences(snakemake.input.sentences), params.telling, params.real_text)
    prober = Prober(classifier, params.training, params.seed, snakemake.resources.torch_device, params.seal["code"])
    files = [
        update_measure(
            params.settings, prober, task, store, Path(params.folder, store.parent.name, f"{classifier}.json")
        )
        for store in receipt_files(snakemake.input.stores)
        if store.stem == snakemake.wildcards.task
    ]
    write_receipt(snakemake.output.receipt, files)
