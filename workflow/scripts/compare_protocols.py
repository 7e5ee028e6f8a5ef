from neighborprobe.figures import draw_comparison, save_figure
from neighborprobe.files import write_json, write_table
from neighborprobe.jobs import job
from neighborprobe.replication.comparison import compare_protocols, moving_most
from neighborprobe.replication.published import read_published

with job(snakemake.log[0]):
    params, output = snakemake.params, snakemake.output
    published = read_published(snakemake.input.published)
    comparison = compare_protocols(params.plan, published[published.classifier == params.classifier])
    write_table(comparison, output.table)
    write_json(output.moving_most, moving_most(comparison, params.ablated_cells))
    save_figure(draw_comparison(comparison, params.encoder_names), output.pdf, output.png)
