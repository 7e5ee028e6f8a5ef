from pathlib import Path

import pandas as pd

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.results import read_results, write_table
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    records = {Path(path).stem: read_results(path) for path in snakemake.input.pieces}
    pieces = {encoder: dict(zip(table.form, table.pieces, strict=True)) for encoder, table in records.items()}
    tasks = load_tasks(snakemake.input.sentences, snakemake.params.telling, snakemake.params.real_text)
    write_table(pd.concat([audit(name, task, pieces) for name, task in tasks.items()]), snakemake.output.audit)
