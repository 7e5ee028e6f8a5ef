from neighborprobe.analysis.results import Results
from neighborprobe.figures.figure import write_figure
from neighborprobe.scheduling.job import running

with running(snakemake.params.job, snakemake.log[0]) as job:
    write_figure(Results(job.outdir), snakemake.wildcards.drawing)
