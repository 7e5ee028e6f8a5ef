from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import load_tasks
from neighborprobe.analysis.use import judge_use
from neighborprobe.formats.results import read_results, write_table
from neighborprobe.formats.runs import load_runs
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    tasks = load_tasks(snakemake.input.sentences, snakemake.params.telling)
    summary = Evidence(load_runs(snakemake.input.receipts), tasks).summary()
    effects, controls = read_results(snakemake.input.effects), read_results(snakemake.input.controls)
    write_table(judge_use(summary, effects, controls, tasks), snakemake.output.table)
