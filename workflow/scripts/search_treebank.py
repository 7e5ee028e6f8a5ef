from neighborprobe.config.treebanks import Treebank
from neighborprobe.formats.sentences import write_sentences
from neighborprobe.formats.unreadable import read_unreadable
from neighborprobe.scheduling.jobs import job
from neighborprobe.stimuli.treebanks import Search

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    search = Search(Treebank.model_validate(snakemake.params.treebank))
    sentences = search.choose(snakemake.params.seed, read_unreadable(snakemake.input.unreadable))
    write_sentences(sentences, snakemake.output.sentences)
    search.tally.write(snakemake.wildcards.task, snakemake.output.tally)
