from neighborprobe.config import SentenceRecipe
from neighborprobe.formats.results import write_table
from neighborprobe.scheduling.jobs import job
from neighborprobe.stimuli.lexicon import lexicon_forms, load_lexicon

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    recipes = [SentenceRecipe.model_validate(recipe) for recipe in snakemake.params.recipes]
    lexicon = load_lexicon(snakemake.params.lexicon, recipes)
    write_table(lexicon_forms(lexicon, recipes), snakemake.output.forms)
