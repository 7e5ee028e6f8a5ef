"""The job of time_encoders.smk. It counts processor time, which other work on the machine hardly changes."""

import sys
import time
from dataclasses import replace

sys.path.insert(0, f"{snakemake.scriptdir}/..")
sys.path.insert(0, f"{snakemake.scriptdir}/../workflow/scripts")

from benchmarks.memory import peak_megabytes
from neighborprobe.encoders.base import open_encoder, select_layers
from neighborprobe.storage.files import write_json
from neighborprobe.storage.sentences import read_sentences

definition, count = snakemake.params.definition, snakemake.params.sentences
start = time.process_time()
encoder = open_encoder(definition, "cpu")
timing = {"loading": time.process_time() - start}
layers = select_layers(encoder, definition["layers"], snakemake.wildcards.encoder)
for length, table in snakemake.input.items():
    sentences = read_sentences(table)
    sentences = replace(sentences, texts=sentences.texts[:count], indices=sentences.indices[:count])
    start = time.process_time()
    embedded = sum(len(batch.rows) for batch in encoder.embed(sentences, layers))
    timing[length] = embedded / (time.process_time() - start)
write_json(snakemake.output[0], timing | {"megabytes": peak_megabytes()})
