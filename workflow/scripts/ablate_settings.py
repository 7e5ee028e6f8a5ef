from neighborprobe.analysis.results import Results
from neighborprobe.replication.comparison import ablation_table
from neighborprobe.scheduling.job import running
from neighborprobe.storage.tables import write_table

with running(snakemake.params.job, snakemake.log[0]) as job:
    write_table(ablation_table(Results(job.outdir), snakemake.input.most_changed_cells), snakemake.output.table)
