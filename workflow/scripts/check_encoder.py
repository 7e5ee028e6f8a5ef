from neighborprobe.encoders import open_encoder, select_layers
from neighborprobe.files import read_json
from neighborprobe.jobs import job
from neighborprobe.sentences import read_sentences
from neighborprobe.vocabulary import check_vocabulary

with job(snakemake.log[0]):
    name, definition = snakemake.wildcards.encoder, snakemake.params.definition
    # The GPU and its precision are not needed here, and on a cluster not at hand.
    paths = read_json(snakemake.input.weights)["paths"]
    encoder = open_encoder(definition | paths | {"precision": "float32"}, "cpu")
    select_layers(encoder, definition["layers"], name)
    for table in snakemake.input.datasets:
        encoder.check(read_sentences(table))
    check_vocabulary(name, encoder, snakemake.input.forms, snakemake.output.record)
