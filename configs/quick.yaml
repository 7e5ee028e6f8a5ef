# The five figures in minutes: their 13 tasks, 500 sentences each, and encoders that need only the hub.
outdir: results/quick
runs: 5
sentences: {train: 400, test: 100}
encoders: [bert, gpt, bert_static]
tasks:
  - subject_number
  - subject_gender
  - subject_animacy
  - object_number
  - object_gender
  - object_animacy
  - verb_tense
  - verb_dynamic
  - verb_causative
  - distance_subject_number
  - distance_subject_gender
  - distance_subject_animacy
  - identity_subject
