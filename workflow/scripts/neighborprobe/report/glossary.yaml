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
  runs: [runs, count, "Probes trained, from different random starts."]
  sentences: [sentences, count, "Test sentences that count here."]
  accuracy: [accuracy, percent, "Percent of test sentences answered correctly, averaged over the runs."]
  word_ci: [over words, percent, "The 95% interval over test words and runs. Quote this one."]
  ci: [over runs, percent, "The 95% interval over the probe's random starts alone. It says nothing of other words."]
  chance: [chance, percent, "The share of the commonest test label."]
  baseline_accuracy: [baseline, percent, "The same probe's accuracy on the model's context-free vector of the same word."]
  gain: [gain, percent, "Accuracy minus that of the context-free baseline, in points."]
  gain_ci: [gain's interval, percent, "The paired 95% interval over test words and runs."]
  method: [method, name, "The intervention. whole swaps the vector for that of the paired sentence; mean, probe and das swap one direction; erase removes the feature; random, das_control and erase_random are controls."]
  effect: [effect, number, "The {score} that the expected word loses against its foil. Empty where it is not defined."]
  log_odds: [log-odds, number, "log p(expected) minus log p(foil), without any intervention. A negative one is a wrong answer."]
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
    columns: *comparisons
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
    about: The predictions are kept, and the labels are shuffled among the test words.
    columns:
      above_chance: [above chance, flag, "Go by this. Holm's p is under 0.05, and the accuracy is beyond guessing."]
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
    about: How often the model itself prefers the expected word to its foil. No probe is involved.
    columns: &behavior
      accuracy: [accuracy, percent, "Percent of test sentences in which the expected word is the likelier. Guessing gives 50."]
      ci: [over words, percent, "The 95% interval over test words, unless the note says otherwise."]
      unscored: [unscored, count, "Test sentences about which the model cannot be asked."]
  behavior_conditions:
    title: Behavior by condition
    about: The same, apart for each kind of test sentence.
    columns: *behavior
  use:
    title: Readable and used
    about: What a probe can read, beside what the model's answer depends on.
    columns:
      readable: [readable, flag, "The accuracy's interval over words lies above chance."]
      share: [share, percent, "The effect, in percent of one that reverses the model's preference or, for an erasure, removes it."]
      used: [used, flag, "The effect's interval lies above zero, and its share is 10% or more. No means not shown."]
  interventions:
    title: Interventions
    about: One vector is changed, and the model's answer is read again.
    columns:
      ci: [over words, number, "The effect's 95% interval over test words, unless the note says otherwise."]
      flipped: [flipped, percent, "Percent of sentences in which the model goes over to the foil."]
      accuracy_before: [right before, percent, "Percent of sentences in which the model prefers the expected word."]
      accuracy_after: [right after, percent, "The same after the intervention."]
  folds:
    title: Lemma folds
    about: All sentences are cut into folds, so that every target word is tested once.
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
    about: Each claim is put as a test on accuracies. No interval enters these verdicts.
    columns:
      section: [section, name, "Of the paper."]
      claim: [claim, text, "In our words."]
      source: [source, name, "Whose accuracies are judged: the published ones, this run's (corrected), or those on our own sentences."]
      verdict: [verdict, name, "A test that passes or fails by less than a point is undecided."]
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
    columns:
      control: [control, name, "whole_preference: swapping the one differing word gives the paired sentence's answer. other_word and before_target: a swap there does nothing. fast_path: plain hooks agree. erased: the label is gone."]
      expected: [expected, number, "The value that must come out."]
      found: [found, number, "The value that did, in the worst row."]
      passed: [passed, flag, "The two agree within rounding."]
  probe_errors:
    columns:
      target_word: [target word, name, "Its lemma."]
      label: [label, name, "The right answer."]
      wrong_answers: [wrong answers, name, "Each sentence is answered once for each run and position."]
      error: [error, percent, "The same in percent."]
      sentences: [sentences, count, "Test sentences with this word and label."]
      most_missed: [most missed, text, "The one of them that is missed most."]
  behavior_errors:
    columns:
      sentence: [sentence, text, "A test sentence."]
      expected: [expected, name, "The word that belongs in its blank, or next."]
      foil: [foil, name, "The word that the model prefers."]
