from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.runs import load_runs
from neighborprobe.report.methods import write_methods
from neighborprobe.report.page import write_report
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params = snakemake.params
    runs = load_runs(snakemake.input.receipts)
    tasks = load_tasks(snakemake.input.sentences, params.telling, params.real_text)
    methods = write_methods(
        Evidence(runs, tasks), params.generated, params.seed, params.word_intervals, params.has_gains
    )
    evidence = Evidence([run for run in runs if run["encoder"] in params.encoders], tasks)
    write_report(snakemake.output.page, evidence, figures=params.figures, tables=params.tables, methods=methods)
