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
    NEAR_CHANCE = (
        "The model prefers the expected word in {share:.0%} of {sentences} test sentences{by_label}, "
        "which is near or below chance, so effects on this task mean little."
    )
    NO_CONTRAST = "`{method}` is not defined at '{position}' in layer {layer}: training shows no contrast there."
    NO_MINIMAL_PAIR = "No pair differs in just a probed word's last token, so `whole_preference` is not checked."

    # Its `fact` is one of the reasons below.
    SOME_ROWS = "{count} of {total} rows {fact}. The first is {first}."
    UNKNOWN_ANSWER = "have no log-odds, since the tokenizer has no tokens of its own for an answer"
    SAME_ANSWERS = "have no log-odds, since the tokenizer reads the expected word and the foil as one"
    SEVERAL_PIECES = "have no log-odds, since an answer has several pieces, and one mask stands for one piece"
    TOO_LONG = "have no log-odds, since with an answer's pieces the sentence is longer than the model reads"
    NESTED_ANSWERS = (
        "have an answer whose pieces begin the other's, so the shorter one always has the higher probability"
    )
    NO_PAIR = "are test rows without a pair, so no swap is defined for them"
    EMPTY_POSITION = (
        "are test rows whose '{position}' is empty, so it can be neither changed nor swapped with their pairs"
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
    FRAGILE = "the interval includes 0, because unlike p it allows for a kind of word that the test set missed"

    # Chance, baselines and the sanity check
    TOO_FEW_WORDS = "with {words} test words, no p can be under 1/{orders:.0f}"
    TOO_FEW_WORDS_FOR_HOLM = "{limit}, too large for Holm's correction of {cells:,} cells"
    WITHIN_GUESSING = "within the range of guessing, which allows for many cells"
    OTHER_MAJORITY = "the commonest training label is another, and scores {accuracy:.1f}"
    UNMATCHED_AT_CHANCE = "there are no matched pairs, so this is not judged; it is within the range of guessing"
    UNMATCHED_OFF_CHANCE = (
        "other words give the label away, as is usual without matched pairs: go by the gain, not by the accuracy"
    )
    WORD_PREDICTS_LABEL = "{prediction} (chance: {chance:.1f}%; guessing gives {low:.1f} to {high:.1f}%)"

    # Measures and transfer
    MIXED_CONDITIONS = "training and test have different conditions, which folds would mix"
    TOO_FEW_FAMILIES = "the target words form only {families} sets that share no matched pair"
    PAIRS_MAY_BE_SPLIT = "shared contexts join most target words, so matched pairs may be split"
    CONTROL_IS_IDENTITY = "a random label for each word is the identity task itself"
    NOTHING_TO_MEMORISE = "most target words occur in one context, so there is nothing to memorise"
    ONE_BLOCK = "the training words form only one block"
    SOME_SENTENCES = "on the {present:,} of {total:,} sentences that have this word"
    LEMMAS_MAY_BE_SEEN = "{task} names no target word, so test lemmas may have been seen"

    # Use
    NO_DECIDING_METHOD = "A verdict needs one of these methods: {methods}."
    NOT_LOG_ODDS = "A share and a verdict need effects in log-odds, and these are in {score}."
    CONTROL_FAILED = "A control failed: see checks/interventions.tsv."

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
