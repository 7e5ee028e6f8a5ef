from neighborprobe.extensions import FIGURE_KINDS, load
from neighborprobe.figures.style import save_figure
from neighborprobe.figures.subject import Subject
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    draw = load(FIGURE_KINDS[snakemake.params.kind])
    save_figure(draw(Subject.from_plan(snakemake.params.subject)), snakemake.output.pdf, snakemake.output.png)
