from neighborprobe.analysis.baselines import tabulate_baselines
from neighborprobe.analysis.conditions import accuracy_by_condition
from neighborprobe.analysis.gain import settle_baselines
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.results import write_table
from neighborprobe.formats.runs import load_runs
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params = snakemake.params
    tasks = load_tasks(snakemake.input.sentences, params.telling, params.real_text)
    runs, baselines = settle_baselines(
        load_runs(snakemake.input.receipts), tasks, params.baselines, params.undecided, params.kept
    )
    evidence = Evidence(runs, tasks)
    tables = {
        "comparisons": lambda: evidence.compare(params.comparisons),
        "chance": evidence.test_against_chance,
        "conditions": lambda: accuracy_by_condition(evidence, params.word_intervals, baselines),
        "baselines": lambda: tabulate_baselines(evidence.summary(params.word_intervals), evidence.tasks, params.plan),
    }
    write_table(tables[snakemake.wildcards.analysis](), snakemake.output.table)
