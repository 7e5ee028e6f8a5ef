from neighborprobe.encoders.weights import fetch_all_weights, fetch_weights
from neighborprobe.errors import InputError
from neighborprobe.formats.receipts import write_receipt
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    try:
        files, weights = fetch_weights(snakemake.wildcards.encoder, snakemake.params.definition, [])
    except InputError:
        # Its error names every encoder that cannot be had, so that the command that it advises works.
        files, weights = fetch_all_weights(snakemake.params.selected)[snakemake.wildcards.encoder]
    write_receipt(snakemake.output.receipt, files, **weights)
