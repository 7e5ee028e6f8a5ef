from neighborprobe.figures.comparison import draw_comparison
from neighborprobe.figures.style import save_figure
from neighborprobe.formats.files import write_json
from neighborprobe.formats.results import write_table
from neighborprobe.replication.comparison import compare_protocols, moving_most
from neighborprobe.replication.published import read_published
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, output = snakemake.params, snakemake.output
    published = read_published(snakemake.params.published)
    comparison = compare_protocols(params.plan, published[published.classifier == params.classifier])
    write_table(comparison, output.table)
    write_json(output.moving_most, moving_most(comparison, params.ablated_cells))
    save_figure(draw_comparison(comparison, params.encoder_names), output.pdf, output.png)
