from neighborprobe.analysis.comparisons import Scores, tabulate_comparisons
from neighborprobe.analysis.model_scores import BehaviorScores, EffectScores
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.examinations import load_behavior, load_effects
from neighborprobe.formats.results import write_table
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params = snakemake.params
    tasks = load_tasks(snakemake.input.sentences, params.telling)
    receipts = {(task, encoder): receipt for task, encoder, receipt in params.cells if receipt}
    if snakemake.wildcards.compared == "behavior":
        scores: Scores = BehaviorScores(tasks, {cell: load_behavior(path) for cell, path in receipts.items()})
    else:
        scores = EffectScores(tasks, {cell: load_effects(path) for cell, path in receipts.items()})
    write_table(tabulate_comparisons(scores, params.comparisons), snakemake.output.table)
