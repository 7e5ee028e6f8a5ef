# Does a noun of the other number, between subject and verb, disturb what the verb knows of its subject?
# Draws results/figures/conditions/{task}.pdf, and tests the effect in results/comparisons.tsv.
# The word lists are model-labelled.
runs: 3
sentences: {train: 800, test: 400}
lexicon: words
tasks: [attractors, transfer]
encoders: [bert, gpt]
analysis:
  conditions: true
  comparisons: [{condition: [same_number, other_number], position: verb}]

templates:
  # "The key next to the cabinet fell down."
  same_number:
    text: &between "The {subject} {preposition} the {attractor} {verb}."
    positions: &positions [subject, attractor, verb]
    slots: &same
      subject: {table: things, form: singular}
      preposition: {table: prepositions}
      attractor: {table: places, form: {singular: singular, plural: plural}, reveals_label: true}
      verb: {table: verbs}
  # "The key next to the cabinets fell down."
  other_number:
    text: *between
    positions: *positions
    slots: &other
      <<: *same
      attractor: {table: places, form: {singular: plural, plural: singular}, reveals_label: true}
  # "Next to the cabinets, the key fell down."
  fronted_same: {text: &fronted "{preposition} the {attractor}, the {subject} {verb}.", positions: *positions, slots: *same}
  fronted_other: {text: *fronted, positions: *positions, slots: *other}

task_definitions:
  attractors: &attractors
    template: [same_number, other_number]
    target: subject
    feature: number
    by: form
    labels: [singular, plural]
  # This probe never meets a noun between subject and verb until the test.
  transfer:
    <<: *attractors
    template: [fronted_same, fronted_other]
    test_template: [same_number, other_number]
figure_titles:
  attractors: The subject's number across an attractor
  transfer: The subject's number, with probes trained on another word order
