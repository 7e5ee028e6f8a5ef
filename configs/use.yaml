# Do BERT and GPT use what they know? Draws figures/use/{task}.pdf. docs/results.md has the answer.
outdir: results/use
runs: 5
# 200 sentences a task test every word at least twice, in five folds.
sentences: {train: 160, test: 40}
tasks:
  - use_subject_number
  - use_subject_gender
  - use_subject_animacy
  - use_object_number
  - use_object_gender
  - use_object_animacy
  - use_verb_tense
  - use_attractor
encoders: [bert, gpt]
encoder_definitions:
  bert: {layers: all}
  gpt: {layers: all}
classifiers: [linear]
interventions: {methods: [whole]}
