from neighborprobe.encoders.opening import open_for_checks
from neighborprobe.encoders.screening import screen
from neighborprobe.formats.receipts import read_receipt
from neighborprobe.formats.sentences import read_sentences
from neighborprobe.formats.unreadable import write_unreadable
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    definition = snakemake.params.definition | read_receipt(snakemake.input.weights)["paths"]
    encoder = open_for_checks(definition, snakemake.resources.torch_device)
    candidates = read_sentences(snakemake.input.candidates)
    found = screen(snakemake.wildcards.encoder, encoder, candidates, snakemake.params.skip_unreadable)
    write_unreadable(snakemake.output.rows, found)
