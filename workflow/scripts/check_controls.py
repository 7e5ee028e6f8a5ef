from pathlib import Path

from neighborprobe.analysis.controls import check_controls
from neighborprobe.files import write_table
from neighborprobe.jobs import job
from neighborprobe.results import load_runs, summarize
from neighborprobe.sentences import read_sentences

with job(snakemake.log[0]):
    runs = load_runs(snakemake.input.receipts)
    sentences = {Path(table).stem: read_sentences(table) for table in snakemake.input.sentences}
    contexts = {run["encoder"]: run["embeddings"]["context"] for run in runs}
    controls = check_controls(summarize(runs), sentences, contexts, snakemake.params.telling)
    write_table(controls, snakemake.output.controls)
