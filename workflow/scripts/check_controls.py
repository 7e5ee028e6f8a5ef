from neighborprobe.analysis.probe_tables import check_controls
from neighborprobe.analysis.results import Results
from neighborprobe.scheduling.job import running
from neighborprobe.storage.tables import write_table

with running(snakemake.params.job, snakemake.log[0]) as job:
    probes = Results(job.outdir).probes(job.settings["tasks"], classifiers=[snakemake.wildcards.classifier])
    write_table(check_controls(probes), snakemake.output.controls)
