# The paper's experiment. A file of your own holds only what differs: ./run --configfile my.yaml
# Its lists replace the lists here, and its mappings merge into the mappings here.
# docs/reference.md describes every key.

outdir: results
seed: 0
runs: 50                  # probes trained for each task, encoder and position
cross_validate: true      # the runs take turns to test five folds of the words. false: the paper's single split
device: auto              # auto | cpu | cuda
keep_probes: false        # true saves every probe's weights, for api.load_probe
keep_embeddings: true     # false deletes each store once its probes are trained

lexicon: resources/lexicon
sentences: {train: 4000, test: 1000}
target_words: 100         # for each task, shared equally among its labels
context_words: 100        # for each other slot of a sentence
identity_words: 30        # the k of the k-way identity tasks

tasks:                    # defined in resources/tasks.yaml, or under `datasets` below
  - subject_number        # Figure 1
  - subject_gender
  - subject_animacy
  - object_number         # Figure 2
  - object_gender
  - object_animacy
  - verb_tense            # Figure 3
  - verb_dynamic
  - verb_causative
  - distance_subject_number   # Figure 4
  - distance_subject_gender
  - distance_subject_animacy
  - identity_subject      # Figure 5
  - distance_object_number    # the paper ran the rest without showing them
  - distance_object_gender
  - distance_object_animacy
  - distance_verb_tense
  - distance_verb_dynamic
  - distance_verb_causative
  - identity_verb
  - identity_object

encoders: [bert, elmo, gpt, glove]
classifiers: [mlp1024]    # mlp1024 | mlp20x3 | mlp1024x3 | linear

training:
  schedule: adaptive      # adaptive | minibatch | authors (1,000 full-batch steps)
  relu_on_logits: false
  precision: float32      # float32 | bfloat16 | auto (bfloat16 where the hardware has it)

analysis:                 # docs/measures.md says which measure answers which question
  word_intervals: true    # word_ci_low and word_ci_high in summary.tsv
  folds: null             # a number of folds for every task, even one with its own split; writes folds.tsv
  comparisons: []         # such as [{encoder: [bert, gpt], layer: [8, 12]}, {condition: [match, mismatch]}]
  chance_test: false
  conditions: false       # accuracy for each template, or each value of a dataset's `condition` column
  baselines: []           # majority | random_weights | layer0 | context_free
  transfer: []            # such as [{train: subject_number, test: [distance_subject_number]}]
  selectivity: false
  description_length: false
  runs: 3                 # probes for each control task and coding block

interventions:            # for tasks with expected words; see docs/interventions.md
  methods: []             # whole | mean | probe | das | random | erase | erase_random
  sites: [residual]       # residual | attention | mlp
  together: {}            # positions that are changed at once, such as {noun_phrase: [det1, subject]}

routes:                   # which attention heads carry the label from word to word; see docs/routes.md
  read: []                # answer (the model's own), or positions at which a probe reads, such as [answer, verb]
  messages: 50            # how many are swapped one by one
  heads: false            # true also swaps every head at every position
  sentences: null         # a number traces only so many of each task's

figure_settings:          # docs/reference.md also has titles, and the order and names of encoders and conditions
  interval: auto          # auto (over words, unless analysis.word_intervals is off) | words | runs (the paper's)
  width: two_columns      # one_column | two_columns | a number of inches
  format: [pdf, png]      # these two are always written; svg is the third

encoder_definitions:
  bert:
    kind: transformers
    title: BERT
    model: google-bert/bert-base-uncased
    revision: 86b5e0934494bd15c9632b12f734a8a67f723594
    layers: [12]
  gpt:
    kind: transformers
    title: GPT
    model: openai-community/openai-gpt
    revision: 1e0d4f3028acbffb47fe933cea64619c5ec1a002
    layers: [12]
  elmo:
    kind: elmo
    title: ELMo
    options: https://allennlp.s3.amazonaws.com/models/elmo/2x4096_512_2048cnn_2xhighway/elmo_2x4096_512_2048cnn_2xhighway_options.json
    options_sha256: 86cb4c1a7e2f25e3867d06810e33ae27fbbd511ac77ca377be5fb7405a7085b1
    weights: https://allennlp.s3.amazonaws.com/models/elmo/2x4096_512_2048cnn_2xhighway/elmo_2x4096_512_2048cnn_2xhighway_weights.hdf5
    weights_sha256: a6b92b9ccbb13fe489faacd2221c795d4bebe84b75f8aded9d85ea464fa5c994
    layers: [2]
  glove:
    kind: word_vectors
    title: GloVe
    path: https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip
    sha256: 6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837
    member: glove.6B.300d.txt
  gpt2:                   # for behavior, on benchmarks such as BLiMP and SyntaxGym
    kind: transformers
    model: openai-community/gpt2
    revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
  bert_static:            # a context-free control that needs only the hub
    kind: input_embeddings
    title: BERT static
    model: google-bert/bert-base-uncased
    revision: 86b5e0934494bd15c9632b12f734a8a67f723594

# Ready-made sentences, selected under `tasks` like any other:
#   my_data: {train: train.csv, test: test.csv, target: subject, positions: {subject: 1, verb: 2}}
datasets: {}

# Patterns to find in CoNLL-U files, selected in the same way. See docs/tasks.md.
treebanks: {}
skip_unreadable: false    # true leaves out the rows of datasets and treebanks that an encoder cannot read

# The authors' repository, as a folder or the URL of its archive. With it, their sentences replace ours, and the
# results are compared with theirs. configs/replication.yaml sets it.
release: null
replication:
  as_released:            # what their code does; the config's own settings are the corrected protocol
    elmo_layer: 1         # the first LSTM, although their paper says the second
    special_tokens: false
    alignment: token_position
    schedule: authors
    relu_on_logits: true
    run_filter: authors   # drops runs that score 60% or less; or none
  runs: 10
  precision: null         # of the probes that train as released; null follows training.precision
  cells: all              # or a list of [encoder, task, position]
  ablated_cells: 3
  own_summaries:          # the runs on our own sentences on which the claims are judged; a later one overrides
    - resources/replication/classifiers.tsv
    - resources/replication/identity.tsv
    - resources/replication/summary.tsv
