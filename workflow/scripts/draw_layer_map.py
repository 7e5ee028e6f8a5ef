from neighborprobe.analysis.summary import summarize
from neighborprobe.figures.layers import draw_layer_maps
from neighborprobe.figures.style import save_figure
from neighborprobe.figures.tasks import describe_task
from neighborprobe.formats.runs import load_runs
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0]):
    params = snakemake.params
    task = describe_task(snakemake.input.sentences, params.title, params.target)
    summary = summarize(load_runs(snakemake.input.receipts))
    figure = draw_layer_maps(summary, task, title=params.title, encoder_names=params.encoder_names)
    save_figure(figure, snakemake.output.pdf, snakemake.output.png)
