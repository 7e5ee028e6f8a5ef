from neighborprobe.encoders.opening import open_encoder, select_layers
from neighborprobe.encoders.preflight import check_vocabulary, store_bytes
from neighborprobe.formats.files import read_json, write_json
from neighborprobe.formats.sentences import read_sentences
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0]):
    name, params = snakemake.wildcards.encoder, snakemake.params
    # The GPU and its precision are not needed here, and on a cluster not at hand.
    paths = read_json(snakemake.input.weights)["paths"]
    encoder = open_encoder(params.definition | paths | {"precision": "float32"}, "cpu")
    datasets = [read_sentences(table) for table in snakemake.input.datasets]
    probed_words = params.generated_words + sum(sentences.indices.size for sentences in datasets)
    layers = {player: select_layers(encoder, wish, name) for player, wish in params.layers.items()}
    write_json(
        snakemake.output.sizes, {player: store_bytes(encoder, own, probed_words) for player, own in layers.items()}
    )
    check_vocabulary(name, encoder, snakemake.input.forms, datasets, snakemake.output.record)
