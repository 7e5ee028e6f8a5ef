import pandas as pd

from neighborprobe.formats.results import read_results, write_table
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    tables = [read_results(path) for path in snakemake.input]
    write_table(pd.concat([table for table in tables if len(table)] or tables), snakemake.output.table)
