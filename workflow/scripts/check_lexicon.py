from neighborprobe.config import Recipe
from neighborprobe.files import write_table
from neighborprobe.jobs import job
from neighborprobe.lexicon import lexicon_forms, load_lexicon

with job(snakemake.log[0]):
    recipes = [Recipe.model_validate(recipe) for recipe in snakemake.params.recipes]
    lexicon = load_lexicon(snakemake.params.lexicon, recipes)
    write_table(lexicon_forms(lexicon, recipes), snakemake.output.forms)
