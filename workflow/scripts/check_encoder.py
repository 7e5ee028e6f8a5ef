from pathlib import Path

from neighborprobe.encoders.disk import check_disk
from neighborprobe.encoders.input_checks import check_vocabulary, open_for_checks
from neighborprobe.encoders.sizes import check_later_memory, store_sizes
from neighborprobe.encoders.weights_digest import weights_digest, write_members
from neighborprobe.scheduling.job import running
from neighborprobe.storage.files import write_json
from neighborprobe.storage.manifest import read_receipt
from neighborprobe.storage.sentences import read_sentences

with running(snakemake.params.job, snakemake.log[0]) as job:
    name, settings, device = snakemake.wildcards.encoder, job.settings, snakemake.resources.torch_device
    weights = read_receipt(snakemake.input.weights)
    encoder = open_for_checks(settings["definition"] | weights["paths"], device)
    datasets = list(map(read_sentences, snakemake.input.datasets))
    check_later_memory(encoder, device, settings["predicts_words"], bool(settings["context_free"]))
    sizes = store_sizes(encoder, settings["layers"], settings["generated_words"], settings["context_free"], datasets)
    if Path(snakemake.input.weights).is_dir():
        # Temporary weights arrive after the rule `prepare`, which checks the disk for all other encoders.
        check_disk(sizes, job.outdir, batch_share=settings["batch_share"])
    write_json(snakemake.output.sizes, sizes)
    check_vocabulary(name, encoder, snakemake.input.forms, datasets, snakemake.output.record)
    digests = {}
    if settings["is_in_series"]:
        seed = settings["definition"].get("random_seed")
        digests[name] = weights_digest(encoder, weights["revision"], seed, settings["predicts_words"])
    write_members(snakemake.output.member, digests)
