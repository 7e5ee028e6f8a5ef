from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import load_tasks
from neighborprobe.jobs import job
from neighborprobe.report import write_report
from neighborprobe.report.methods import write_methods
from neighborprobe.results import load_runs

with job(snakemake.log[0]):
    params = snakemake.params
    evidence = Evidence(load_runs(snakemake.input.receipts), load_tasks(snakemake.input.sentences, params.telling))
    methods = write_methods(evidence, params.generated, params.seed, params.word_intervals)
    write_report(snakemake.output.page, evidence, figures=params.figures, tables=params.tables, methods=methods)
