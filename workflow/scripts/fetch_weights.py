from pathlib import Path

from neighborprobe.encoders.weights import fetch_all_weights, fetch_weights
from neighborprobe.errors import InputError
from neighborprobe.formats.receipts import write_receipt
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal) as manifest:
    name, params = snakemake.wildcards.encoder, snakemake.params
    if folder := snakemake.output.get("folder"):
        download = manifest.new_scratch_folder(Path(folder)).absolute()
        files, weights = fetch_weights(name, params.definition, [], download)
    else:
        try:
            files, weights = fetch_weights(name, params.definition, [])
        except InputError:
            # Its error names every encoder that cannot be had, so that the command that it advises works.
            files, weights = fetch_all_weights(params.selected)[name]
    write_receipt(snakemake.output[0], files, **weights)
