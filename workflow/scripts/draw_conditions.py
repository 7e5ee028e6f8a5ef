from neighborprobe.analysis.units import Task
from neighborprobe.figures.style import save_figure
from neighborprobe.figures.tasks import draw_conditions
from neighborprobe.formats.results import read_results
from neighborprobe.formats.sentences import read_sentences
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0]):
    params, table = snakemake.params, read_results(snakemake.input.table)
    task, classifier = params.cell
    rows = table[(table.task == task) & (table.classifier == classifier)]
    sentences = read_sentences(snakemake.input.sentences)
    figure = draw_conditions(rows, Task(sentences, []), params.target, params.title, params.encoder_names)
    save_figure(figure, snakemake.output.pdf, snakemake.output.png)
