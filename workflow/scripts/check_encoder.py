from pathlib import Path

from neighborprobe.encoders.disk import check_disk
from neighborprobe.encoders.foresight import check_room_ahead
from neighborprobe.encoders.identity import weights_digest
from neighborprobe.encoders.opening import open_for_checks, select_layers
from neighborprobe.encoders.preflight import check_vocabulary, store_bytes
from neighborprobe.formats.cells import write_rows
from neighborprobe.formats.files import write_json
from neighborprobe.formats.receipts import read_receipt
from neighborprobe.formats.sentences import read_sentences
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    name, params = snakemake.wildcards.encoder, snakemake.params
    weights = read_receipt(snakemake.input.weights)
    definition = params.definition | weights["paths"]
    encoder = open_for_checks(definition, snakemake.resources.torch_device)
    datasets = [read_sentences(table) for table in snakemake.input.datasets]
    probed_words = params.generated_words + sum(sentences.indices.size for sentences in datasets)
    layers = {player: select_layers(encoder, wish, name) for player, wish in params.layers.items()}
    check_room_ahead(encoder, snakemake.resources.torch_device, params.is_examined, bool(params.context_free))
    sizes = {player: store_bytes(encoder, own, probed_words) for player, own in layers.items()}
    for player, (tasks, generated_words) in params.context_free.items():
        words = sum(each.indices.size for each in datasets if Path(each.source).stem in tasks)
        sizes[player] = 4 * encoder.width * (generated_words + words)
    if Path(snakemake.input.weights).is_dir():
        # It comes after `prepare`, which counts the others.
        check_disk(sizes, Path(params.seal["outdir"]), batch_share=params.batch_share)
    write_json(snakemake.output.sizes, sizes)
    check_vocabulary(name, encoder, snakemake.input.forms, datasets, snakemake.output.record)
    rows = []
    if params.is_in_series:
        digest = weights_digest(encoder, weights["revision"], definition.get("random_seed"), params.is_examined)
        # With a prefix, no reader takes the digest for a number.
        rows.append([name, f"w-{digest}"])
    write_rows(snakemake.output.member, ["encoder", "weights"], rows)
