from neighborprobe.config.treebanks import Treebank
from neighborprobe.formats.sentences import write_sentences
from neighborprobe.scheduling.jobs import job
from neighborprobe.stimuli.treebanks import Search

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    search = Search(Treebank.model_validate(snakemake.params.treebank))
    write_sentences(search.choose(snakemake.params.seed), snakemake.output.sentences)
    search.tally.write(snakemake.wildcards.task, snakemake.output.tally)
