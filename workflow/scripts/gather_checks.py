import pandas as pd

from neighborprobe.scheduling.job import running
from neighborprobe.storage.tables import read_results, write_table

with running(snakemake.params.job, snakemake.log[0]):
    tables = [read_results(path) for path in snakemake.input]
    write_table(pd.concat([table for table in tables if len(table)] or tables), snakemake.output.table)
