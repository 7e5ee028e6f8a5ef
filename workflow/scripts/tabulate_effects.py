import pandas as pd

from neighborprobe.analysis.effects import tabulate_controls, tabulate_effects
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.examinations import load_controls, load_effects
from neighborprobe.formats.results import write_table
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    tasks = load_tasks(snakemake.input.sentences, snakemake.params.telling)
    cells = [cell for cell in snakemake.params.cells if cell[2]]
    effects = [tabulate_effects(task, tasks[task], encoder, load_effects(receipt)) for task, encoder, receipt in cells]
    controls = [tabulate_controls(task, encoder, load_controls(receipt)) for task, encoder, receipt in cells]
    write_table(pd.concat(effects), snakemake.output.table)
    write_table(pd.concat(controls), snakemake.output.controls)
