from neighborprobe.config.treebanks import Treebank
from neighborprobe.scheduling.job import running
from neighborprobe.stimuli.sources import folding_of
from neighborprobe.stimuli.treebanks import TreebankSearch
from neighborprobe.storage.sentences import read_unreadable, write_sentences

with running(snakemake.params.job, snakemake.log[0]) as job:
    search = TreebankSearch(Treebank.model_validate(job.settings["treebank"]))
    sentences = search.choose(
        job.settings["seed"], read_unreadable(snakemake.input.unreadable), folding_of(job.settings)
    )
    write_sentences(sentences, snakemake.output.sentences)
    search.tally.write(snakemake.wildcards.task, snakemake.output.tally)
