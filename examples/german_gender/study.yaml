# German grammatical gender, with the noun and then the determiner as the target.
# Draws results/figures/noun_gender.pdf and determiner_gender.pdf. The word lists are model-labelled.
runs: 3
sentences: {train: 600, test: 300}
lexicon: words
tasks: [noun_gender, determiner_gender]
encoders: [mbert, xlmr, mbert_static]
encoder_definitions:
  mbert: &mbert
    kind: transformers
    title: mBERT
    model: google-bert/bert-base-multilingual-cased
    revision: 3f076fdb1ab68d5b2880cb87a0886f315b8146f8
  xlmr:
    kind: transformers
    title: XLM-R
    model: FacebookAI/xlm-roberta-base
    revision: e73636d4f797dec63c3081bb6ed5c7b0bb3f2089
  mbert_static: {<<: *mbert, kind: input_embeddings, title: mBERT static}

templates:
  # "Der Tisch fehlte gestern." The determiner agrees, so it gives the label away too.
  noun_sentence:
    text: &text "{determiner} {noun} {verb} {adverb}."
    positions: &positions [determiner, noun, verb, adverb]
    slots:
      determiner:
        table: determiners
        where: {common: "yes"}
        form: {masculine: masculine, feminine: feminine, neuter: neuter}
        reveals_label: true
      noun: {table: nouns}
      verb: {table: verbs, form: past}
      adverb: {table: adverbs}
  # "Der Kleine / Die Kleine / Das Kleine fehlte gestern." Only the determiner shows the gender.
  adjective_sentence:
    text: *text
    positions: *positions
    slots:
      determiner: {table: determiners}
      noun: {table: adjectives, form: noun}
      verb: {table: verbs, form: past}
      adverb: {table: adverbs}

task_definitions:
  noun_gender:
    template: noun_sentence
    target: noun
    feature: gender
    labels: &genders [masculine, feminine, neuter]
  determiner_gender:
    template: adjective_sentence
    target: determiner
    feature: gender
    by: form
    labels: *genders
figure_titles:
  noun_gender: Gender of the noun
  determiner_gender: Gender of the determiner
