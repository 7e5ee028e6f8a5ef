from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.runs import load_runs
from neighborprobe.report.methods import write_methods
from neighborprobe.report.page import write_report
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params = snakemake.params
    evidence = Evidence(load_runs(snakemake.input.receipts), load_tasks(snakemake.input.sentences, params.telling))
    methods = write_methods(evidence, params.generated, params.seed, params.word_intervals)
    write_report(snakemake.output.page, evidence, figures=params.figures, tables=params.tables, methods=methods)
