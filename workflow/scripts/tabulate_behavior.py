from neighborprobe.analysis.behavior import tabulate_behavior
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.examinations import load_behavior
from neighborprobe.formats.results import write_table
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    records = {(task, encoder): receipt and load_behavior(receipt) for task, encoder, receipt in snakemake.params.cells}
    table, by_condition = tabulate_behavior(load_tasks(snakemake.input.sentences, snakemake.params.telling), records)
    write_table(table, snakemake.output.table)
    write_table(by_condition, snakemake.output.by_condition)
