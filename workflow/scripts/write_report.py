from neighborprobe.analysis.gain import settle_baselines
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.runs import load_runs
from neighborprobe.report.methods import write_methods
from neighborprobe.report.page import write_report
from neighborprobe.report.study import Design
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, output = snakemake.params, snakemake.output
    tasks = load_tasks(snakemake.input.sentences, params.telling, params.real_text)
    runs, baselines = settle_baselines(load_runs(snakemake.input.receipts), tasks, params.baselines, params.undecided)
    design = Design(**params.design, gain_tasks=list(baselines))
    figures = [each for each in params.figures if each["kind"] != "gain" or each["tasks"][0] in baselines]
    write_report(
        output.page,
        Evidence([run for run in runs if run["encoder"] in design.encoder_names], tasks),
        figures=figures,
        tables=params.tables,
        methods=write_methods(Evidence(runs, tasks), params.generated, params.seed, params.word_intervals, design),
        design=design,
        findings_file=output.findings,
    )
