from neighborprobe.analysis.results import Results
from neighborprobe.report.latex import write_latex_tables
from neighborprobe.report.page import write_report
from neighborprobe.scheduling.job import running

with running(snakemake.params.job, snakemake.log[0]) as job:
    results = Results(job.outdir)
    write_report(results)
    write_latex_tables(results)
