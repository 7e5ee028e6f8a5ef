from neighborprobe.analysis.results import Results
from neighborprobe.replication.comparison import comparison_table, most_changed_cells
from neighborprobe.scheduling.job import running
from neighborprobe.storage.files import write_json
from neighborprobe.storage.tables import write_table

with running(snakemake.params.job, snakemake.log[0]) as job:
    results = Results(job.outdir)
    comparison = comparison_table(results)
    write_table(comparison, snakemake.output.table)
    write_json(
        snakemake.output.most_changed_cells, most_changed_cells(comparison, results.config.replication.ablated_cells)
    )
