from neighborprobe.files import write_table
from neighborprobe.jobs import job
from neighborprobe.results import load_runs, summarize

with job(snakemake.log[0]):
    write_table(summarize(load_runs(snakemake.input.receipts)), snakemake.output.summary)
