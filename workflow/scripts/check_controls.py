from pathlib import Path

from neighborprobe.analysis.controls import check_controls
from neighborprobe.analysis.summary import summarize
from neighborprobe.formats.results import write_table
from neighborprobe.formats.runs import load_runs
from neighborprobe.formats.sentences import read_sentences
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    runs = load_runs(snakemake.input.receipts)
    sentences = {Path(table).stem: read_sentences(table) for table in snakemake.input.sentences}
    contexts = {run["encoder"]: run["embeddings"]["context"] for run in runs}
    controls = check_controls(
        summarize(runs), sentences, contexts, snakemake.params.telling, snakemake.params.real_text
    )
    write_table(controls, snakemake.output.controls)
