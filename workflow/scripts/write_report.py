from neighborprobe.analysis.results import Results
from neighborprobe.report.page import write_report
from neighborprobe.scheduling.job import running

with running(snakemake.params.job, snakemake.log[0]) as job:
    write_report(Results(job.outdir))
