from neighborprobe.analysis.behavior import list_behavior
from neighborprobe.formats.examinations import load_behavior
from neighborprobe.formats.results import write_table
from neighborprobe.formats.sentences import read_sentences
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    table = list_behavior(read_sentences(snakemake.input.sentences), load_behavior(snakemake.input.receipt))
    write_table(table, snakemake.output.table)
