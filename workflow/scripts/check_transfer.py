import pandas as pd

from neighborprobe.analysis.transfer import Transfer
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.results import write_table
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    tasks = load_tasks(snakemake.input.sentences, snakemake.params.telling)
    rows = [Transfer(**route, tasks=tasks).check() for route in snakemake.params.routes]
    write_table(pd.DataFrame(rows), snakemake.output.table)
