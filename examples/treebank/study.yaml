# In real text, what do the verb and the neighbours know of an English subject's number, and of a German noun's gender?
# Put the three files, from Universal Dependencies, beside this one. Draws results/figures/gain/{task}.pdf.
runs: 5
tasks: [english_number, english_agreement, german_gender, subject_number]
classifiers: [linear]
encoders: [mbert]
encoder_definitions:
  mbert:
    kind: transformers
    title: mBERT
    model: google-bert/bert-base-multilingual-cased
    revision: 3f076fdb1ab68d5b2880cb87a0886f315b8146f8
    layers: [0, 4, 8, 12]
skip_unreadable: true
interventions: {methods: [erase]}

treebanks:
  english_number: &english
    train: en_ewt-ud-dev.conllu
    test: en_ewt-ud-test.conllu
    words:
      subject: {upos: NOUN, deprel: nsubj, head: verb}
      verb: {upos: VERB}
    target: subject
    label: Number
    labels: [Sing, Plur]
    reach: 4
  # Does the model choose the verb that agrees? The same pattern, with the verb as a blank.
  english_agreement: {<<: *english, predicts: verb, reach: null}
  german_gender:
    file: de_pud-ud-test.conllu
    words:
      noun: {upos: NOUN, feats: {Number: Sing}, head: verb}
      verb: {upos: VERB}
    target: noun
    label: Gender
    labels: [Masc, Fem, Neut]
    reach: 4

figure_titles:
  english_number: The subject's number in English
  english_agreement: Agreement with the subject in English
  german_gender: A noun's gender in German

# Do probes that were trained on the paper's five-word sentences work on real ones?
sentences: {train: 600, test: 200}
analysis:
  transfer: [{train: subject_number, test: english_number, labels: {singular: Sing, plural: Plur}}]
