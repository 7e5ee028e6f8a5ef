# What the report says of each table and column. A column is [heading, kind, explanation].
# Kinds: name, text, count, percent (rounded to what the sentences can bear), number, p and flag.
# An interval is listed once, without `_low` and `_high`. A column that is not listed is shown as its file has it.
# In a column's explanation, {score} stands for the unit of an effect.

keys:
  task: [task, name, "What is predicted, and on which sentences."]
  encoder: [encoder, name, "The model that gives the vectors. A name such as bert+random is a baseline of bert."]
  layer: [layer, name, "0 is the embedding layer, and L the output of block L."]
  classifier: [classifier, name, "The kind of probe. mlp1024 has one hidden layer of 1,024 units, and linear has none."]
  position: [position, name, "The word whose vector is probed."]

columns:
  condition: [condition, name, "The kind of test sentence."]
  runs: [runs, count, "Probes trained, from different random starts, and with cross-validation on each fold in turn."]
  sentences: [sentences, count, "Test sentences that count here."]
  accuracy: [accuracy, percent, "Percent of test sentences answered correctly. Each counts with its mean over the runs that tested it."]
  above_chance: [above chance, flag, "The whole interval over words lies above chance. A no may only mean too little evidence."]
  has_gain: [has gain, flag, "The gain's whole interval lies above zero. A no may only mean too little evidence."]
  word_ci: [over words, percent, "The 95% interval over test words and runs. Quote this one."]
  ci: [over runs, percent, "The 95% interval over the runs alone, as in the paper. It supports no claim about other words."]
  chance: [chance, percent, "The share of the commonest test label."]
  baseline_accuracy: [baseline, percent, "The same probe's accuracy on the model's context-free vector of the same word."]
  gain: [gain, percent, "Accuracy minus that of the context-free baseline, in points."]
  gain_ci: [gain's interval, percent, "The paired 95% interval over test words and runs."]
  method: [method, name, "The intervention. whole swaps the vector for that of the paired sentence; mean, probe and das swap one direction; erase removes the feature; random, das_control and erase_random are controls."]
  effect: [effect, number, "The {score} that the expected word loses against its foil. Empty where it is not defined."]
  log_odds: [log-odds, number, "log p(expected) minus log p(foil), without any intervention. A negative one is a wrong answer."]
  share: [share, percent, "The effect in percent. At 100, a swap reverses the model's preference, or an erasure removes it."]
  share_ci: [share's interval, percent, "The 95% interval over test words."]
  unaligned: [left out, count, "Sentences that are not swapped, because their pair has the word at another token's place."]
  unscored: [unscored, count, "Test rows for which the model has no score, and which the numbers leave out."]
  same_as: [same as, name, "The position whose token this one is too. Findings count it once."]
  p: [p, p, "The p-value, not corrected."]
  p_holm: [p (Holm), p, "p with Holm's correction for the number of tests."]
  note: [note, text, "Why a value is missing, or needs care."]

tables:
  summary:
    title: Probe accuracy
    about: A row for each cell, which is one task, encoder, layer, classifier and position.
  conditions:
    title: Probe accuracy by condition
    about: The same probes, scored apart on each kind of test sentence.
  comparisons:
    title: Comparisons of probe accuracy
    about: &compared First minus second, wherever two cells differ in nothing else. "a - b" names the two sides.
    columns: &comparisons
      factor: [factor, name, "What differs between the two cells."]
      first: [first side, name, "Its value in the first cell."]
      second: [second side, name, "Its value in the second."]
      difference: [difference, percent, "In points of accuracy."]
      word_ci: [over words, percent, "The 95% interval over test words, paired where they are shared. It is not corrected."]
      p_holm: [p (Holm), p, "Go by this: p with Holm's correction for all rows of this table."]
      first_value: [first, percent, "The first side's accuracy."]
      second_value: [second, percent, "The second's."]
      first_sentences: [first's sentences, count, "Test sentences on the first side."]
      second_sentences: [second's sentences, count, "On the second."]
      words: [words, count, "Independent groups of test words."]
      shared_words: [shared words, count, "Those on both sides. With none, the comparison is unpaired."]
  behavior_comparisons:
    title: Comparisons of behavior
    about: *compared
    columns:
      <<: *comparisons
      word_ci: [interval, percent, "The 95% interval over test words, pairs or items, paired where they are shared. It is not corrected."]
      first_sentences: [first's scored, count, "Test sentences, pairs or cases on the first side."]
      second_sentences: [second's scored, count, "On the second."]
      words: [units, count, "Independent groups of test words, or pairs or items."]
      shared_words: [shared units, count, "Those on both sides. With none, the comparison is unpaired."]
  intervention_comparisons:
    title: Comparisons of effects
    about: *compared
    columns:
      <<: *comparisons
      difference: [difference, number, "In {score}."]
      word_ci: [over words, number, "The 95% interval over test words, paired where they are shared. It is not corrected."]
      first_value: [first, number, "The first side's effect."]
      second_value: [second, number, "The second's."]
  chance:
    title: Test against chance
    about: The p-values come from the intervals over words. The corrected ones change no verdict.
    columns:
      p: [p, p, "Not corrected: of cells that are at chance, up to 1 in 20 has one under 0.05."]
      p_fdr: [p (FDR), p, "p with Benjamini and Hochberg's correction."]
      chance_high: [top of guessing, percent, "The highest accuracy that guessing may give, at 99.9%."]
  baselines:
    title: Baselines
    about: What a probe reaches without the encoder's training, layers or context.
    columns:
      baseline: [baseline, name, "majority always names the commonest label, random_weights is the untrained model, layer0 its embedding layer, and context_free its vector of the word alone."]
  transfer:
    title: Transfer
    about: The probes of one task, scored on the test sentences of another.
    columns:
      trained_on: [trained on, name, "The task whose probes are taken."]
      left_out: [left out, count, "Test sentences that the probes' training would give away."]
      source_accuracy: [at home, percent, "The probes' accuracy on their own task."]
      drop: [drop, percent, "Their accuracy at home minus that here, in points."]
      drop_ci: [drop's interval, percent, "The 95% interval over the test words of both tasks."]
      own_accuracy: [own probes, percent, "The accuracy of this task's own probes on the same sentences."]
      gap: [gap, percent, "What those score above the transferred ones, in points."]
      gap_ci: [gap's interval, percent, "The paired 95% interval over test words."]
  behavior:
    title: Behavior
    about: How often the model itself prefers the expected word or the good sentence, or meets a suite's prediction. No probe is involved.
    columns: &behavior
      sentences: [scored, count, "Test sentences or pairs that have a score. In a suite, cases: one prediction for one item."]
      accuracy: [accuracy, percent, "Percent of those that the model gets right."]
      ci: [interval, percent, "The 95% interval over test words or, where a task names none, over its pairs or items."]
      log_odds: [log-odds, number, "The mean of the right word's or sentence's log-probability less the wrong one's."]
      chance: [chance, percent, "What guessing gives. In a suite, how often the predictions hold for random surprisals."]
      does_task: [does the task, flag, "The model is shown to do better than guessing. If not, the note says why."]
      pairs: [pairs, count, "Matched pairs with both sentences scored."]
      pair_accuracy: [pairs in order, percent, "Percent of pairs in which a word has better odds in the sentence where it is right. One of the two may still be wrong. Guessing gives 50."]
      pair_ci: [pairs' interval, percent, "The 95% interval over test words."]
      label_accuracies: [by label, text, "The accuracy on each label's sentences."]
  behavior_conditions:
    title: Behavior by condition
    about: The same, apart for each condition, paradigm or prediction.
    columns: *behavior
  regions:
    title: Surprisal by region
    about: How unexpected each part of a suite's sentences is to the model.
    columns:
      suite: [suite, name, "The suite's own name."]
      region: [region, count, "Its number, as the predictions give it."]
      region_name: [name, name, "The region's name."]
      items: [items, count, "Items in which this region has a surprisal."]
      surprisal: [surprisal, number, "The mean over those items, in bits."]
      ci: [over items, number, "The 95% interval over items."]
  behavior_labels:
    title: Behavior by label
    about: The same, apart for each label. A model may lean to one answer, and still track the label within pairs.
    columns:
      <<: *behavior
      label: [label, name, "The sentences' label."]
  use:
    title: Readable and used
    about: What a probe can read, beside what the model's answer depends on.
    columns:
      readable: [readable, flag, "The accuracy's interval over words lies above chance."]
      verdict: &verdict [verdict, name, "used: the effect's interval lies above zero, and its share is 10% or more. unused: the share's whole interval lies between -10% and 10%. undecided: neither, or the model is not shown to do the task, or a control failed. cannot matter: the effect is zero by construction."]
      used: [used, flag, "Yes for the verdict used, and no for unused."]
  interventions:
    title: Interventions
    about: A word's vector is changed, or those of several words, and the model's answer is read again.
    columns:
      site: [site, name, "What is changed: the residual stream, or what the layer's attention or MLP adds to it."]
      together: [together, name, "For a group, the positions that are changed at once."]
      ci: [over words, number, "The effect's 95% interval over test words, unless the note says otherwise."]
      verdict: *verdict
      flipped: [flipped, percent, "Percent of sentences in which the model goes over to the foil."]
      accuracy_before: [right before, percent, "Percent of sentences in which the model prefers the expected word."]
      accuracy_after: [right after, percent, "The same after the intervention."]
  circuits:
    title: Circuits
    about: The top messages by a gradient estimate are swapped together. Those of each fold are chosen on the other folds.
    columns:
      read: &read [read, name, "Where the route ends: the model's own answer, or a linear probe at that position."]
      messages: [messages, count, "How many are swapped together."]
      share: [share, percent, "Their effect, in percent of a full one."]
      ci: [over words, percent, "The share's 95% interval over test words."]
      random_share: [random, percent, "The share of as many random messages."]
      random_ci: [random's interval, percent, "Its 95% interval over test words."]
      full_effect: [full effect, number, "The log-odds that are lost if the paired sentence is read instead."]
  routes:
    title: Routes
    about: One message is swapped for that of the paired sentence. A message is what one attention head adds to one word from another.
    columns:
      read: *read
      head: [head, count, "The attention head, from 0."]
      from: [from, name, "The word that sends. rest is all tokens of no position, and all is the whole head."]
      to: [to, name, "The word that receives."]
      effect: [effect, number, "The log-odds that the right answer or label loses. A negative one works against it."]
      ci: [over words, number, "The effect's 95% interval over test words."]
      share: [share, percent, "The effect, in percent of that of reading the paired sentence instead."]
      rank: [rank, count, "The order in which messages join the circuits, as a mean over folds."]
  folds:
    title: Lemma folds
    about: How far the accuracy differs between the folds of target words.
    columns:
      worst_fold: [worst fold, percent, "The lowest accuracy of a fold."]
      best_fold: [best fold, percent, "The highest."]
  selectivity:
    title: Selectivity
    about: Both accuracies are measured within the training sentences, where a probe can memorise the words.
    columns:
      task_accuracy: [real labels, percent, "Accuracy on the task."]
      control_accuracy: [random labels, percent, "Accuracy when each target word has a random label."]
      selectivity: [selectivity, percent, "The first minus the second, in points."]
  description_length:
    title: Description length
    about: The training labels are sent in blocks, each coded by a probe that was trained on those before it.
    columns:
      kilobits: [kilobits, number, "The code's length."]
      compression: [compression, number, "A uniform code's length over this one's. Guessing gives 1."]
      prior_compression: [by shares alone, number, "The compression that the labels' shares give without any vector."]
  comparison:
    title: "Replication: published accuracies and ours"
    about: On the sentences of Klafka and Ettinger (2020).
    columns: &replication
      protocol: [protocol, name, "as_released has the settings of the authors' code, and corrected has ours."]
      ci: [over runs, percent, "The 95% interval over the kept runs, as in the paper."]
      dropped: [dropped, count, "Runs that the authors' filter drops for scoring 60% or less."]
      published: [published, percent, "The authors' accuracy."]
      unfiltered: [unfiltered, percent, "Ours with no run dropped."]
      setting: [setting, name, "The setting that is turned to the authors' in this row, and stays so."]
      change: [change, percent, "From the row above, in points."]
  ablation:
    title: "Replication: one setting at a time"
    about: For the cells in which the two protocols differ most.
    columns: *replication
  claims:
    title: "Replication: the paper's claims"
    about: Each claim is put as a test on accuracies, and judged by their intervals over words.
    columns:
      section: [section, name, "Of the paper."]
      claim: [claim, text, "In our words."]
      source: [source, name, "Whose accuracies are judged: the published ones, this run's (corrected), or those on our own sentences."]
      verdict: [verdict, name, "holds or fails if the whole interval says so. Without an interval, that takes a margin of one point."]
      interval: [interval, name, "words, or none if a cell of the test has no interval over words."]
      figures: [figures, text, "The two sides of the test."]
      test: [test, text, "What must hold."]
  controls:
    title: Sanity check
    about: A vector that cannot have seen the target must say nothing of it.
    columns:
      chance_low: [bottom of guessing, percent, "The lowest accuracy that guessing may give, at 99.9%."]
      chance_high: [top of guessing, percent, "The highest."]
      at_chance: [at chance, flag, "The accuracy is between the two. A task without matched pairs is not judged."]
  audit:
    title: Dataset audit
    about: Faults of the sentences that can make an accuracy mean something else.
    columns:
      check: [check, name, "What was looked at."]
      severity: [severity, name, "ok, note or serious."]
      finding: [finding, text, "What was found."]
  matches:
    title: Matches kept and dropped
    about: Those that are dropped and kept add up to those that matched.
    columns:
      outcome: [outcome, name, "searched, matched, dropped or kept."]
      reason: [reason, text, "Why they were dropped, or else what is counted."]
      count: [count, count, "How many."]
      example: [example, text, "Where the first of them stands."]
  members:
    title: Weights of each series' members
    about: Members with the same digest are one model, and a curve cannot change between them.
    columns:
      weights: [weights, name, "A digest of the numbers in the model, whichever files hold them."]
  transfer_sentences:
    title: Sentences of the transfers
    about: Test sentences are left out where the probes' training would give them away.
    columns:
      trained_on: [trained on, name, "The task whose probes are taken."]
      positions: [positions, text, "Those that both tasks have."]
      labels: [labels, text, "How the two tasks' labels are paired."]
      test_sentences: [sentences, count, "All test sentences of the task."]
      seen_lemma: [seen lemma, count, "Left out, because its target word or a near-duplicate was trained on, or its partner's was."]
      seen_sentence: [seen sentence, count, "Left out, because the sentence was trained on, or its partner was."]
      kept: [kept, count, "The rest."]
  intervention_controls:
    title: Controls of the interventions
    about: These hold by construction, so a failure means a fault.
    columns: &controls
      control: [control, name, "whole_preference: swapping the one differing word gives the paired sentence's answer. other_word and before_target: a swap there does nothing. fast_path: plain hooks agree. erased: the label is gone. A name that ends in a site is checked there."]
      expected: [expected, number, "The value that must come out."]
      found: [found, number, "The value that did, in the worst row."]
      passed: [passed, flag, "The two agree within rounding. Empty if the control had no sentence to run on."]
  route_controls:
    title: Controls of the routes
    about: These hold by construction, so a failure means a fault. The numbers are those of single sentences.
    columns:
      <<: *controls
      read: *read
      control: [control, name, "messages_add_up: a head's messages add up to its output. whole_head: swapping them all equals swapping the head. full_effect: swapping every message into the word that is read gives a full effect. later_words: in a left-to-right model, nothing comes from a later word."]
  behavior_errors:
    columns:
      sentence: [sentence, text, "A test sentence."]
      expected: [expected, name, "The word that belongs in its blank, or next."]
      foil: [foil, name, "The wrong word that it is compared with."]
      sentence_good: [good, text, "The pair's acceptable sentence."]
      sentence_bad: [bad, text, "The unacceptable one."]
      log_odds: [log-odds, number, "The right one's log-probability less the wrong one's."]
