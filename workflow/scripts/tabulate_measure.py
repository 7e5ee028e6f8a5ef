from neighborprobe.analysis.measuring import tabulate_measure
from neighborprobe.formats.results import write_table
from neighborprobe.formats.runs import load_runs
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    files = load_runs(snakemake.input.receipts)
    write_table(tabulate_measure(snakemake.wildcards.measure, files), snakemake.output.table)
