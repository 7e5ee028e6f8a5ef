from neighborprobe.encoders.input_checks import open_for_checks, screen_rows
from neighborprobe.scheduling.job import running
from neighborprobe.storage.manifest import read_receipt
from neighborprobe.storage.sentences import read_sentences, write_unreadable

with running(snakemake.params.job, snakemake.log[0]) as job:
    definition = job.settings["definition"] | read_receipt(snakemake.input.weights)["paths"]
    encoder = open_for_checks(definition, snakemake.resources.torch_device)
    candidates = read_sentences(snakemake.input.candidates)
    found = screen_rows(snakemake.wildcards.encoder, encoder, candidates, job.settings["skip_unreadable"])
    write_unreadable(snakemake.output.rows, found)
