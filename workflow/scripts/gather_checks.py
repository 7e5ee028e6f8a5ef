import pandas as pd

from neighborprobe.files import write_table
from neighborprobe.jobs import job
from neighborprobe.results import read_results

with job(snakemake.log[0]):
    tables = [read_results(path) for path in snakemake.input]
    write_table(pd.concat([table for table in tables if len(table)] or tables), snakemake.output.table)
