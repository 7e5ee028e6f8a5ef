from neighborprobe.analysis.summary import summarize
from neighborprobe.figures.bars import draw_bars
from neighborprobe.figures.style import save_figure
from neighborprobe.figures.tasks import describe_task
from neighborprobe.formats.runs import load_runs
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0]):
    settings = snakemake.params.settings
    tasks = list(map(describe_task, snakemake.input.sentences, settings["features"], settings["targets"]))
    summary = summarize(load_runs(snakemake.input.receipts))
    figure = draw_bars(summary, tasks, title=settings["title"], encoder_names=settings["encoder_names"])
    save_figure(figure, snakemake.output.pdf, snakemake.output.png)
