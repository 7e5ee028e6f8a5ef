from neighborprobe.encoders.weights import fetch_weights
from neighborprobe.formats.receipts import write_receipt
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0]):
    name = snakemake.wildcards.encoder
    others = [other for other in snakemake.resources.selected_encoders.split(",") if other != name]
    files, weights = fetch_weights(name, snakemake.params.definition, others)
    write_receipt(snakemake.output.receipt, files, **weights)
