from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.files import write_json
from neighborprobe.formats.results import write_table
from neighborprobe.replication.comparison import compare_protocols, moving_most
from neighborprobe.replication.published import read_published
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, output = snakemake.params, snakemake.output
    published = read_published(snakemake.params.published)
    tasks = load_tasks(snakemake.input.sentences, params.telling) if params.word_intervals else None
    comparison = compare_protocols(params.plan, published[published.classifier == params.classifier], tasks)
    write_table(comparison, output.table)
    write_json(output.moving_most, moving_most(comparison, params.ablated_cells))
