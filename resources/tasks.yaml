# The paper's 21 tasks, and 8 in which a feature decides a later word.
# A config file may add templates and tasks in the same form: see docs/tasks.md.

templates:
  simple:
    text: "{det1} {subject} {verb} {det2} {object}."
    positions: &positions [det1, subject, verb, det2, object]
    slots: &simple_slots
      det1: {word: the}
      subject: {table: nouns, form: singular, where: &neutral_person {class: person, gender: ""}}
      verb: {table: verbs, form: past, match: {subjects: subject.class, objects: object.class}}
      det2: {word: the}
      object: {table: nouns, form: singular, where: *neutral_person}
  distance:
    text: "{det1} {subject} who was {state} {verb} {det2} {first} and {second} {object}."
    positions: *positions
    slots: &distance_slots
      <<: *simple_slots
      state: {table: adjectives, form: lemma, match: {describes: subject.class}}
      first: {table: adjectives, form: lemma, match: {describes: object.class}}
      second: {table: adjectives, form: lemma, match: {describes: object.class}}
  # "Was" or "were" would give away the subject's number, and "who" or "which" its animacy.
  neutral_distance:
    text: "{det1} {subject} that seemed {state} {verb} {det2} {first} and {second} {object}."
    positions: *positions
    slots: *distance_slots

  # A left-to-right model answers at the word before the blank, so that word is no position of its own.
  subject_then_verb:
    text: "{det1} {subject} that {verb} {det2} {object} yesterday ___ here."
    positions: &use_positions [det1, subject, verb, object, blank]
    slots: *simple_slots
  subject_then_pronoun:
    {text: "{det1} {subject} {verb} {det2} {object} all by ___.", positions: *use_positions, slots: *simple_slots}
  object_then_verb:
    {text: "{det1} {subject} {verb} {det2} {object}, who ___ here.", positions: *use_positions, slots: *simple_slots}
  object_then_pronoun:
    {text: "{det1} {subject} {verb} {det2} {object} and looked at ___.", positions: *use_positions, slots: *simple_slots}
  verb_then_verb:
    {text: "{det1} {subject} {verb} {det2} {object} and ___ happy.", positions: *use_positions, slots: *simple_slots}
  singular_attractor:
    text: &across "{det1} {subject} {prep} the {other} really ___ here."
    positions: &across_positions [det1, subject, prep, other, blank]
    slots: &across_slots
      det1: {word: the}
      subject: {table: nouns, where: {class: person}}
      prep: {word: near}
      other: {table: nouns, form: singular, where: {class: [person, animal, building, vehicle]}}
  plural_attractor:
    text: *across
    positions: *across_positions
    slots:
      <<: *across_slots
      other: {table: nouns, form: plural, where: {class: [person, animal, building, vehicle]}}

task_definitions:
  subject_number: &subject_number
    figure: fig1
    template: simple
    target: subject
    feature: number
    by: form
    labels: [singular, plural]
    # The target words use up too many of the gender-neutral nouns to leave 100.
    slots: {subject: {where: {class: person}}, object: {where: {class: person}}}
  subject_gender: &subject_gender
    figure: fig1
    template: simple
    target: subject
    feature: gender
    labels: [masculine, feminine]
    slots: {subject: {where: {class: person}}}
  subject_animacy: &subject_animacy
    figure: fig1
    template: simple
    target: subject
    feature: animacy
    labels: [animate, inanimate]
    slots: {subject: {where: {}}}
    plausible: false

  object_number: &object_number {<<: *subject_number, figure: fig2, target: object}
  object_gender: &object_gender
    {<<: *subject_gender, figure: fig2, target: object, slots: {object: {where: {class: person}}}}
  object_animacy: &object_animacy
    {<<: *subject_animacy, figure: fig2, target: object, slots: {object: {where: {}}}}

  verb_tense: &verb_tense
    {figure: fig3, template: simple, target: verb, feature: tense, by: form, labels: [past, present]}
  verb_dynamic: &verb_dynamic
    figure: fig3
    template: simple
    target: verb
    feature: dynamic
    column: aspect
    labels: [dynamic, stative]
    # No stative verb alternates, so each of these two tasks holds the other's feature constant.
    slots:
      verb: {where: {causative: [non-alternating, ""]}}
      object: {where: {gender: ""}}
  verb_causative: &verb_causative
    figure: fig3
    template: simple
    target: verb
    feature: causative
    labels: [alternating, non-alternating]
    slots:
      verb: {where: {aspect: dynamic}}
      object: {where: {gender: ""}}

  distance_subject_number: {<<: *subject_number, figure: fig4, template: neutral_distance}
  distance_subject_gender: {<<: *subject_gender, figure: fig4, template: distance}
  distance_subject_animacy: {<<: *subject_animacy, figure: fig4, template: neutral_distance}
  distance_object_number: {<<: *object_number, figure: distance_object, template: neutral_distance}
  distance_object_gender: {<<: *object_gender, figure: distance_object, template: distance}
  distance_object_animacy: {<<: *object_animacy, figure: distance_object, template: neutral_distance}
  distance_verb_tense: {<<: *verb_tense, figure: distance_verb, template: distance}
  distance_verb_dynamic: {<<: *verb_dynamic, figure: distance_verb, template: distance}
  distance_verb_causative: {<<: *verb_causative, figure: distance_verb, template: distance}

  identity_subject: {figure: fig5, template: simple, target: subject, feature: identity, by: identity}
  identity_verb: {template: simple, target: verb, feature: identity, by: identity}
  identity_object: {template: simple, target: object, feature: identity, by: identity}

  use_subject_number:
    {<<: *subject_number, figure: null, template: subject_then_verb, predicts: &be {singular: [is, was], plural: [are, were]}}
  use_subject_gender:
    {<<: *subject_gender, figure: null, template: subject_then_pronoun, predicts: {masculine: himself, feminine: herself}}
  use_subject_animacy:
    <<: *subject_animacy
    figure: null
    template: subject_then_pronoun
    predicts: {animate: himself, inanimate: itself}
    # "Himself" and "him" suit neither a woman nor, clearly, an animal.
    slots:
      subject:
        where: &man_or_thing
          gender: ["", masculine]
          class: [person, boat, building, container, cord, document, food, fragile, furniture, garment, liquid,
                  machine, meltable, opening, road, tool, vehicle]
  use_object_number: {<<: *object_number, figure: null, template: object_then_verb, predicts: *be}
  use_object_gender:
    {<<: *object_gender, figure: null, template: object_then_pronoun, predicts: {masculine: him, feminine: her}}
  use_object_animacy:
    <<: *object_animacy
    figure: null
    template: object_then_pronoun
    predicts: {animate: him, inanimate: it}
    slots: {object: {where: *man_or_thing}}
  use_verb_tense: {<<: *verb_tense, figure: null, template: verb_then_verb, predicts: {past: was, present: is}}
  use_attractor:
    template: [singular_attractor, plural_attractor]
    target: subject
    feature: number
    by: form
    labels: [singular, plural]
    predicts: *be

figure_titles:
  fig1: Target word is the subject noun
  fig2: Target word is the object noun
  fig3: Target word is the verb
  fig4: Target word is the subject noun, with distance
  fig5: Identity of the subject noun
  distance_object: Target word is the object noun, with distance
  distance_verb: Target word is the verb, with distance
  identity_verb: Identity of the verb
  identity_object: Identity of the object noun
  use_subject_number: The subject's number, and a verb's form
  use_subject_gender: The subject's gender, and a reflexive
  use_subject_animacy: The subject's animacy, and a reflexive
  use_object_number: The object's number, and a verb's form
  use_object_gender: The object's gender, and a pronoun
  use_object_animacy: The object's animacy, and a pronoun
  use_verb_tense: The verb's tense, and a second verb's
  use_attractor: Agreement across an attractor
