"""The reasons that a table's `note` can give: a code for each, with its wording.

Files keep only the text. So code that writes a note takes it from `Reason.X.note(...)`, and code that acts on one asks
`Reason.X.is_in(note)` or `Reason.X.details(note)`.
"""

import re
from enum import Enum
from functools import cached_property
from string import Formatter


class Reason(Enum):
    """Why a number is missing, or must be read with care. Braces in the wording stand for details."""

    # Behavior and interventions. Stored effects hold these texts, and a new wording would not find the old one.
    NO_HEAD = "The encoder predicts no word: {cause}."
    NO_BLOCKS = "The model cannot be hooked: it has no chain of blocks that pass on one vector for each token."
    NO_SITE = "The site `{site}` cannot be patched: no module of the model's blocks is shown to give that output."
    NO_CONTRAST = "`{method}` is not defined at '{position}' in layer {layer}: training shows no contrast there."

    # Why a model is not shown to do a task. A `finding` is such as "prefers the expected word in 52% of 90 ...".
    NEAR_CHANCE = "The model {finding}, which is near or below chance."
    TOO_FEW_TO_TELL = "The model {finding}, but there are too few sentences or words to show that it does the task."
    ONE_ANSWER = "The model {finding}, but its answers do not follow the label ({balanced:.0f}% as a mean over labels)."
    TASK_WITHOUT_INTERVAL = "Without an interval, it cannot be told whether the model does the task."

    # Why a control was not run
    NO_SWAP = "No row has both a pair and a log-odds, so `{control}` is not checked."
    NO_MINIMAL_PAIR = "No pair differs in just a probed word's last token, so `{control}` is not checked."
    NO_UNCHANGED_WORD = "No sampled pair has an unchanged word to swap, so `{control}` is not checked."
    NO_EARLIER_WORD = "No sampled pair has a probed word before its first difference, so `{control}` is not checked."
    MIXED_EMBEDDINGS = "The model's layer 0 already mixes tokens, so `{control}` is not checked."
    NOTHING_TO_ERASE = "The training rows have fewer than two labels at this word, so `{control}` is not checked."

    # Its `fact` is one of the reasons below.
    SOME_ROWS = "{count} of {total} rows {fact}. The first is {first}."
    UNSCORED = "have no {score}, since {cause}"
    FIRST_TOKEN_DIFFERS = (
        "have sentences that differ in their first token, which is not scored, since no beginning-of-sequence token "
        "comes before it"
    )
    FIRST_TOKEN_UNSCORED = (
        "have a first token that adds nothing to its region's surprisal, since no beginning-of-sequence token comes "
        "before it"
    )
    NO_PAIR = "are test rows without a pair, so no swap is defined for them"
    EMPTY_POSITION = (
        "are test rows whose '{position}' is empty, so it can be neither changed nor swapped with their pairs"
    )
    UNEQUAL_SPANS = "are test rows whose '{position}' has another number of words in their pairs, so it is not swapped"
    UNALIGNED = (
        "are neither swapped nor fitted to at '{position}', since that word has another token place in their pairs, "
        "and this model's vectors hold their place"
    )

    # Why a row has no score: the `cause` of UNSCORED.
    UNKNOWN_ANSWER = "the tokenizer has no tokens of its own for an answer"
    SAME_ANSWERS = "the tokenizer reads the expected word and the foil as one"
    TOO_LONG = "with an answer's pieces the sentence is longer than the model reads"
    CUE_AFTER_BLANK = (
        "the cue is after the blank: a left-to-right model sees the same words in a row that expects the foil"
    )
    ONLY_A_PREFIX = (
        "a masked model needs the whole sentence, and they have no blank (write ___ and the rest of the sentence, or "
        "give whole sentences as `good` and `bad`)"
    )
    SAME_SENTENCES = "the tokenizer reads the good sentence and the bad one as one"
    UNKNOWN_WORD = "the tokenizer has no token for a word that counts"
    NOTHING_TO_PREDICT = "a sentence has no token that the model could predict"
    MASKED_SUITE = "a suite's predictions are about reading from left to right, and a masked model sees later words"

    # Routes. The last four are facts for SOME_ROWS.
    CLOSED_ATTENTION = (
        "No route is traced, since the model's attention cannot be opened: its blocks have no heads whose weights "
        "times values go into one output projection."
    )
    NO_ATTENTION_BELOW = "No route is traced to '{read}', since layer 0 is probed, and no attention comes before it."
    NO_ROW_TO_TRACE = (
        "No route is traced to '{read}', since no test row has a matched pair that can be swapped with it. In a "
        "dataset, a column `pair` says which rows belong together."
    )
    NO_PROBE = "No route is traced to '{read}', since a probe needs training rows that have this word, with two labels."
    PROBE_AT_CHANCE = (
        "No route is traced to '{read}', since the probe there is not shown to be above chance: it is right for "
        "{accuracy:.1f}% of the test rows, and chance is {chance:.1f}%."
    )
    NO_ROWS_TO_CHOOSE = (
        "There are no circuits, since they are chosen on training rows with a matched pair, and those are lacking. The "
        "messages were chosen on the rows that measure them."
    )
    NO_HEAD_MATTERS = "No head has an effect in the sampled rows, so `{control}` is not checked."
    UNTRACED_WITHOUT_PAIR = "are test rows without a matched pair, so they are left out of the routes"
    UNTRACED_WITHOUT_WORD = "are left out of the routes to '{read}', since they or their pairs lack that word"
    UNTRACED_UNALIGNED = (
        "are left out of the routes, since a word has another token place in their pairs, and this model's vectors "
        "hold their place"
    )
    READ_WORD_DIFFERS = (
        "differ from their pairs in the very token at which '{read}' is read, so a part of their full effect comes by "
        "no message"
    )

    # Intervals over words
    NO_TARGET = "the task names no target word"
    NO_SENTENCE_HAS_WORD = "no test sentence has the word"
    NO_SENTENCE_HAS_VALUE = "no test sentence has a value"
    ONE_CONTEXT = "the test set has only one context"
    ONE_WORD_FOR_LABEL = "a label has only one target word in the test set"
    ALL_NEAR_DUPLICATES = "the test words are all near-duplicates of each other"
    ONE_UNIT = "the test sentences have only one set of related target words"
    WORD_IN_EVERY_PAIR = "one target word is in every pair"
    NOT_FINITE = "a value is not finite"
    OVER_PAIRS = "over pairs of sentences, since the task names no target word"

    # Comparisons
    ONE_UNIT_ON_A_SIDE = "the test sentences of one side have only one set of related target words"
    NO_SHARED_SENTENCE = "no test sentence has a value on both sides"
    EMPTY_SIDE = "one side has no value"
    UNKNOWN_CONDITION = "no test sentence has the condition '{condition}'; there are {conditions}"
    NO_SUCH_CELLS = "no task was {verb} with both as its {factors}{held}"

    # Chance, baselines and the sanity check
    OTHER_MAJORITY = "the commonest training label is another, and scores {accuracy:.1f}"
    UNMATCHED_AT_CHANCE = "there are no matched pairs, so this is not judged; it is within the range of guessing"
    UNMATCHED_OFF_CHANCE = (
        "other words give the label away, as is usual without matched pairs: go by the gain, not by the accuracy"
    )
    WORD_PREDICTS_LABEL = "{prediction} (chance: {chance:.1f}%; guessing gives {low:.1f} to {high:.1f}%)"

    # Measures and transfer
    SINGLE_SPLIT = (
        "the task has a single split. Folds need enough target words, and replace no split of a release, "
        "or between different conditions"
    )
    NO_TRAINING_SENTENCE = "no training sentence has the word"
    PAIRS_MAY_BE_SPLIT = "shared contexts join most target words, so matched pairs may be split"
    CONTROL_IS_IDENTITY = "a random label for each word is the identity task itself"
    NOTHING_TO_MEMORISE = "most target words occur in one context, so there is nothing to memorise"
    ONE_BLOCK = "the training words form only one block"
    SOME_SENTENCES = "on the {present:,} of {total:,} sentences that have this word"
    LEMMAS_MAY_BE_SEEN = "{task} names no target word, so test lemmas may have been seen"

    # Use
    NO_DECIDING_METHOD = "A verdict needs one of these methods: {methods}."
    NOT_LOG_ODDS = "A share and a verdict need effects in log-odds, and these are in {score}."
    NO_FULL_EFFECT = "The share has no interval, since the mean full effect here is not shown to be above zero."
    CONTROL_FAILED = "A control failed: see checks/interventions.tsv."
    ROUTE_CONTROL_FAILED = "A control failed: see checks/routes.tsv."
    NO_MESSAGE = "No message has an effect."

    def note(self, **details: object) -> str:
        """Return the wording, with the details filled in."""
        return str(self.value).format(**details)

    def details(self, note: str | None) -> dict[str, str] | None:
        """Return the details, as text, with which a note gives this reason, or None if it does not.

        The note may give other reasons too. It may also be an empty cell of a table.
        """
        found = self._pattern.search(note) if isinstance(note, str) else None
        return found.groupdict() if found else None

    def is_in(self, note: str | None) -> bool:
        """Whether a note gives this reason."""
        return self.details(note) is not None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        pattern = ""
        for text, detail, _, _ in Formatter().parse(self.value):
            pattern += re.escape(text)
            if detail:
                pattern += f"(?P<{detail}>.*)"
        return re.compile(pattern, re.DOTALL)
