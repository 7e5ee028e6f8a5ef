from neighborprobe.analysis.measures import update_measures
from neighborprobe.analysis.task import as_task
from neighborprobe.probe.run_files import Prober
from neighborprobe.scheduling.job import running
from neighborprobe.storage.manifest import receipt_files, write_receipt
from neighborprobe.storage.sentences import read_sentences

with running(snakemake.params.job, snakemake.log[0]) as job:
    settings, wildcards = job.settings, snakemake.wildcards
    task = as_task(read_sentences(snakemake.input.sentences), settings["revealing_positions"], settings["real_text"])
    device = snakemake.resources.torch_device
    prober = Prober(wildcards.classifier, settings["training"], settings["seed"], device, job.code)
    stores = [store for store in receipt_files(snakemake.input.stores) if store.stem == wildcards.task]
    write_receipt(snakemake.output.receipt, update_measures(job.manifest, settings["measure"], prober, task, stores))
