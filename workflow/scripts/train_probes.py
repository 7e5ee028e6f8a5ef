from pathlib import Path

from neighborprobe.probe.run_files import Prober, probe_stores
from neighborprobe.scheduling.job import running
from neighborprobe.storage.manifest import receipt_files, write_receipt

with running(snakemake.params.job, snakemake.log[0]) as job:
    settings, inputs, device = job.settings, snakemake.input, snakemake.resources.torch_device
    encoder, classifier = snakemake.wildcards.encoder, snakemake.wildcards.classifier
    tables = {Path(table).stem: Path(table) for table in inputs.sentences}
    stores = receipt_files(inputs.stores[0]) if inputs.get("stores") else [Path(inputs.store)]
    probers = {
        task: Prober(
            classifier=classifier,
            training=settings["training"],
            seed=settings["seed"],
            device=device,
            code=job.code,
            only_position=settings["position"],
            kept_positions=kept,
        )
        for task, kept in settings["kept_positions"].items()
    }
    cores = 1 if device == "cuda" else snakemake.threads
    files = probe_stores(job.manifest, probers, tables, stores, encoder, numbers=settings["runs"], cores=cores)
    for task, receipt in zip(tables, snakemake.output.get("receipts", []), strict=False):
        write_receipt(receipt, files[task])
