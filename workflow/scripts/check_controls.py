from neighborprobe.analysis.controls import check_controls
from neighborprobe.analysis.summary import summarize
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.results import write_table
from neighborprobe.formats.runs import load_runs
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    runs = load_runs(snakemake.input.receipts)
    tasks = load_tasks(snakemake.input.sentences, snakemake.params.telling, snakemake.params.real_text)
    sentences = {name: task.sentences for name, task in tasks.items()}
    unmatched = [name for name, task in tasks.items() if task.real_text]
    contexts = {run["encoder"]: run["embeddings"]["context"] for run in runs}
    controls = check_controls(summarize(runs), sentences, contexts, snakemake.params.telling, unmatched)
    write_table(controls, snakemake.output.controls)
