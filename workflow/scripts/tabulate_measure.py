from neighborprobe.analysis.measuring import tabulate_measure
from neighborprobe.files import write_table
from neighborprobe.jobs import job
from neighborprobe.results import load_runs

with job(snakemake.log[0]):
    files = load_runs(snakemake.input.receipts)
    write_table(tabulate_measure(snakemake.wildcards.measure, files), snakemake.output.table)
