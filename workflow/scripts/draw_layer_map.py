from neighborprobe.figures import describe_task, draw_layer_maps, save_figure
from neighborprobe.jobs import job
from neighborprobe.results import load_runs, summarize

with job(snakemake.log[0]):
    params = snakemake.params
    task = describe_task(snakemake.input.sentences, params.title, params.target)
    summary = summarize(load_runs(snakemake.input.receipts))
    figure = draw_layer_maps(summary, task, title=params.title, encoder_names=params.encoder_names)
    save_figure(figure, snakemake.output.pdf, snakemake.output.png)
