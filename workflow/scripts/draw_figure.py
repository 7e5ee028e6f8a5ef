from neighborprobe.figures import describe_task, draw_bars, save_figure
from neighborprobe.jobs import job
from neighborprobe.results import load_runs, summarize

with job(snakemake.log[0]):
    settings = snakemake.params.settings
    tasks = list(map(describe_task, snakemake.input.sentences, settings["features"], settings["targets"]))
    summary = summarize(load_runs(snakemake.input.receipts))
    figure = draw_bars(summary, tasks, title=settings["title"], encoder_names=settings["encoder_names"])
    save_figure(figure, snakemake.output.pdf, snakemake.output.png)
