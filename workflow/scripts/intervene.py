from pathlib import Path

from neighborprobe.config.interventions import Interventions
from neighborprobe.interventions.intervene import Intervener
from neighborprobe.scheduling.job import running
from neighborprobe.storage.manifest import read_receipt, write_receipt

with running(snakemake.params.job, snakemake.log[0]) as job:
    name, weights = snakemake.wildcards.encoder, read_receipt(snakemake.input.weights)
    device, table = snakemake.resources.torch_device, Path(snakemake.input.sentences)
    settings, seed = Interventions(**job.settings["interventions"]), job.settings["seed"]
    intervener = Intervener(name, job.settings["definition"], weights, device, job.code, table, settings, seed)
    folder = job.outdir / "effects" / snakemake.wildcards.task / name
    write_receipt(snakemake.output.receipt, intervener.update_effects(job.manifest, folder))
