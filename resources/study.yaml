# yaml-language-server: $schema=config.schema.json
# A study: `neighborprobe preview` shows its sentences, and `neighborprobe run` runs it.
# Keys that are left out keep the paper's values.
outdir: results
runs: 5                              # one for each of five folds of the words; the paper has 50
sentences: {train: 800, test: 200}   # and 4,000 and 1,000
lexicon: words                       # word lists to edit in any spreadsheet

# Any model on the Hugging Face hub, or a local folder.
encoders: [my_model]
encoder_definitions:
  my_model:
    kind: transformers
    model: distilbert/distilgpt2
    layers: last                     # or a list, or all for a layer map

# The paper's tasks, such as subject_gender, can be listed here too.
tasks: [my_task]
task_definitions:
  my_task:
    template: my_sentence
    target: subject                  # the word that decides the label
    feature: number
    by: form                         # each label is a column of word forms; or `column`, for a column of labels
    labels: [singular, plural]
templates:
  my_sentence:
    text: "Yesterday the {subject} {verb} every {object}."
    positions: [subject, verb, object]   # the words to probe
    slots:
      subject: {table: nouns, form: singular, where: {class: person}}
      verb: {table: verbs, form: past, match: {subjects: subject.class, objects: object.class}}
      object: {table: nouns, form: singular, where: {class: person}}
