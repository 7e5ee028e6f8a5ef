from pathlib import Path

from neighborprobe.encoders.download import fetch_weights
from neighborprobe.scheduling.job import running
from neighborprobe.storage.manifest import write_receipt

with running(snakemake.params.job, snakemake.log[0]) as job:
    name, definition = snakemake.wildcards.encoder, job.settings["definition"]
    if temporary := snakemake.output.get("folder"):
        weights = fetch_weights(name, definition, cache=job.manifest.new_scratch_folder(Path(temporary)).absolute())
    else:
        weights = fetch_weights(name, definition, job.settings["selected"])
    write_receipt(
        snakemake.output[0], weights.files, paths=weights.paths, model=weights.model, revision=weights.revision
    )
