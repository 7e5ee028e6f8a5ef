"""The paper's empirical claims, each as a test on accuracies and their intervals. verdicts.py judges them."""

from neighborprobe.replication.bounds import Bounded, exactly, highest, lowest
from neighborprobe.replication.claim_kinds import (
    ALL,
    GAP,
    Accuracies,
    Claim,
    Read,
    alike,
    at_chance,
    at_least,
    below,
    exceeds,
    ranks,
    same_shape,
    uniform,
)

# In percent: the accuracies that stand for the paper's words.
NEAR_PERFECT = 95
STRONG = 90
WELL_ABOVE_CHANCE = 20

BERT, ELMO, GPT, GLOVE = ("bert",), ("elmo",), ("gpt",), ("glove",)
CONTEXTUAL = BERT + ELMO + GPT
NOUN, VERB = "number gender animacy", "tense dynamic causative"
AFTER_SUBJECT = "subject verb det2 object"
OFF_SUBJECT, OFF_OBJECT, OFF_VERB = "det1 verb det2 object", "det1 subject verb det2", "det1 subject det2 object"


def _bidirectional_models_agree(read: Read) -> tuple[Bounded, Bounded]:
    # Only from the target on, since GPT is at chance before it by construction.
    own, elmo, gpt = (read("subject", NOUN, AFTER_SUBJECT, name) for name in ("bert", "elmo", "gpt"))
    return lowest(abs(own - gpt).mean(), abs(elmo - gpt).mean()), abs(own - elmo).mean()


def _subject_means(read: Read) -> tuple[Bounded, ...]:
    return tuple(read("subject", NOUN, AFTER_SUBJECT, name).mean() for name in CONTEXTUAL)


def _number_near_and_far(read: Read) -> tuple[Bounded, ...]:
    tasks = "subject", "distance_subject"
    return tuple(read(task, "number", "object", name) for task in tasks for name in CONTEXTUAL)


def _elmo_loses_most_with_distance(read: Read) -> tuple[Bounded, Bounded]:
    elmo, *others = (
        read("subject", "number", "object", name) - read("distance_subject", "number", "object", name)
        for name in ELMO + BERT + GPT
    )
    return elmo - highest(*others), exactly(GAP)


CLAIMS = [
    # The published tables lack the large classifier on the object.
    *(
        alike(
            section=5,
            claim=f"The {size} classifier gives like results",
            encoders=CONTEXTUAL,
            one=Accuracies("subject", "gender", at=OFF_OBJECT),
            two=Accuracies("subject", "gender", at=OFF_OBJECT, other=name),
        )
        for size, name in (("small", "mlp20x3"), ("large", "mlp1024x3"))
    ),
    at_least(
        section=5,
        claim="GloVe encodes a subject's own features",
        encoders=GLOVE,
        bound=75,
        cells=Accuracies("subject", NOUN, at="subject"),
    ),
    at_least(
        section=5,
        claim="GloVe encodes an object's own features",
        encoders=GLOVE,
        bound=75,
        cells=Accuracies("object", NOUN, at="object"),
    ),
    at_least(
        section=5,
        claim="GloVe encodes a verb's own features",
        encoders=GLOVE,
        bound=75,
        cells=Accuracies("verb", VERB, at="verb"),
    ),
    at_chance(
        section=6,
        claim="GloVe is at chance off the subject",
        encoders=GLOVE,
        chance=50,
        cells=Accuracies("subject", NOUN, at=OFF_SUBJECT),
    ),
    at_chance(
        section=6,
        claim="GloVe is at chance off the object",
        encoders=GLOVE,
        chance=50,
        cells=Accuracies("object", NOUN, at=OFF_OBJECT),
    ),
    at_chance(
        section=6,
        claim="GloVe is at chance off the verb",
        encoders=GLOVE,
        chance=50,
        cells=Accuracies("verb", VERB, at=OFF_VERB),
    ),
    at_chance(
        section=6,
        claim="GPT is at chance before the subject",
        encoders=GPT,
        chance=50,
        cells=Accuracies("subject", NOUN, at="det1"),
    ),
    at_chance(
        section=6,
        claim="GPT is at chance before the object",
        encoders=GPT,
        chance=50,
        cells=Accuracies("object", NOUN, at=OFF_OBJECT),
    ),
    at_least(
        section=6,
        claim="Subject features are near-perfect on later words (the text allows a slight fall)",
        encoders=GPT,
        bound=NEAR_PERFECT,
        cells=Accuracies("subject", NOUN, at="verb det2 object"),
    ),
    exceeds(
        section=6,
        claim="Subject animacy dips on the subject itself",
        encoders=GPT,
        high=Accuracies("subject", "animacy", at="verb object"),
        low=Accuracies("subject", "animacy", at="subject"),
    ),
    exceeds(
        section=6,
        claim="Subject number dips on the subject itself (as the table has it)",
        encoders=GPT,
        high=Accuracies("subject", "number", at="verb object"),
        low=Accuracies("subject", "number", at="subject"),
    ),
    uniform(
        section=6,
        claim="Subject information is spread evenly",
        encoders=GPT,
        cells=Accuracies("subject", NOUN, at="verb det2 object"),
    ),
    exceeds(
        section=6,
        claim="Subject animacy lags behind ELMo's",
        encoders=BERT,
        high=Accuracies("subject", "animacy", at=ALL, other="elmo"),
        low=Accuracies("subject", "animacy", at=ALL),
    ),
    at_least(
        section=6,
        claim="Subject number and animacy are strong everywhere",
        encoders=BERT + ELMO,
        bound=STRONG,
        cells=Accuracies("subject", "number animacy", at=ALL),
    ),
    exceeds(
        section=6,
        claim="Subject features are weaker on the object",
        encoders=BERT + ELMO,
        high=Accuracies("subject", "number animacy", at=OFF_OBJECT),
        low=Accuracies("subject", "number animacy", at="object"),
    ),
    at_least(
        section=6,
        claim="Subject gender is near-perfect on the subject",
        encoders=BERT,
        bound=NEAR_PERFECT,
        cells=Accuracies("subject", "gender", at="subject"),
    ),
    below(
        section=6,
        claim="Subject gender is only around 75% on other words",
        encoders=BERT,
        bound=80,
        cells=Accuracies("subject", "gender", at=OFF_SUBJECT),
    ),
    exceeds(
        section=6,
        claim="Subject gender is stronger after the subject than up to it",
        encoders=ELMO,
        high=Accuracies("subject", "gender", at="verb det2 object"),
        low=Accuracies("subject", "gender", at="det1 subject"),
    ),
    exceeds(
        section=6,
        claim="The object holds more about the subject than about itself",
        encoders=GPT,
        high=Accuracies("subject", NOUN, at="object"),
        low=Accuracies("object", NOUN, at="object"),
    ),
    at_least(
        section=6,
        claim="Object number and animacy are strong everywhere",
        encoders=BERT,
        bound=STRONG,
        cells=Accuracies("object", "number animacy", at=ALL),
    ),
    at_least(
        section=6,
        claim="Object number is strong except on the subject",
        encoders=ELMO,
        bound=STRONG,
        cells=Accuracies("object", "number", at="det1 verb det2 object"),
    ),
    exceeds(
        section=6,
        claim="Object animacy is weaker on the subject's words",
        encoders=ELMO,
        high=Accuracies("object", "animacy", at="verb det2 object"),
        low=Accuracies("object", "animacy", at="det1 subject"),
    ),
    exceeds(
        section=6,
        claim="Object gender is weaker than number and animacy",
        encoders=BERT + ELMO,
        high=Accuracies("object", "number animacy", at=OFF_OBJECT),
        low=Accuracies("object", "gender", at=OFF_OBJECT),
    ),
    exceeds(
        section=6,
        claim="Verb features are weaker than noun features",
        encoders=CONTEXTUAL,
        high=Accuracies("subject", NOUN, at="verb det2 object"),
        low=Accuracies("verb", VERB, at="verb det2 object"),
    ),
    ranks(
        section=6,
        claim="Causativity is the strongest verb feature",
        encoders=CONTEXTUAL,
        high=Accuracies("verb", "causative", at="verb det2 object"),
        low=Accuracies("verb", "tense dynamic", at="verb det2 object"),
    ),
    ranks(
        section=6,
        claim="Tense is the strongest verb feature (as the table has it)",
        encoders=BERT,
        high=Accuracies("verb", "tense", at=ALL),
        low=Accuracies("verb", "dynamic causative", at=ALL),
    ),
    at_least(
        section=6,
        claim="Causativity is strong everywhere",
        encoders=BERT + ELMO,
        bound=STRONG,
        cells=Accuracies("verb", "causative", at=ALL),
    ),
    exceeds(
        section=6,
        claim="Verb features are stronger on the first determiner than on the subject",
        encoders=ELMO,
        high=Accuracies("verb", VERB, at="det1"),
        low=Accuracies("verb", VERB, at="subject"),
    ),
    exceeds(
        section=6,
        claim="Causativity is stronger after the verb than on it",
        encoders=GPT,
        high=Accuracies("verb", "causative", at="det2 object"),
        low=Accuracies("verb", "causative", at="verb"),
    ),
    ranks(
        section=6,
        claim="Dynamic is the weakest verb feature, except on the subject",
        encoders=ELMO,
        high=Accuracies("verb", "tense causative", at=OFF_SUBJECT),
        low=Accuracies("verb", "dynamic", at=OFF_SUBJECT),
    ),
    ranks(
        section=6,
        claim="Tense is the weakest verb feature",
        encoders=BERT,
        high=Accuracies("verb", "dynamic causative", at=ALL),
        low=Accuracies("verb", "tense", at=ALL),
    ),
    exceeds(
        section=6,
        claim="Tense lags behind ELMo's",
        encoders=BERT,
        high=Accuracies("verb", "tense", at=ALL, other="elmo"),
        low=Accuracies("verb", "tense", at=ALL),
    ),
    alike(
        section=7,
        claim="Distance leaves the pattern as it is",
        encoders=CONTEXTUAL,
        one=Accuracies("subject", NOUN, at=ALL),
        two=Accuracies("distance_subject", NOUN, at=ALL),
    ),
    at_least(
        section=7,
        claim="With distance, number and animacy stay strong",
        encoders=BERT,
        bound=STRONG,
        cells=Accuracies("distance_subject", "number animacy", at=ALL),
    ),
    at_least(
        section=7,
        claim="With distance, number and animacy stay strong except on the object",
        encoders=ELMO,
        bound=STRONG,
        cells=Accuracies("distance_subject", "number animacy", at=OFF_OBJECT),
    ),
    at_least(
        section=7,
        claim="With distance, subject features stay strong on later words",
        encoders=GPT,
        bound=STRONG,
        cells=Accuracies("distance_subject", NOUN, at="verb det2 object"),
    ),
    exceeds(
        section=7,
        claim="With distance, animacy still dips on the subject",
        encoders=GPT,
        high=Accuracies("distance_subject", "animacy", at="verb object"),
        low=Accuracies("distance_subject", "animacy", at="subject"),
    ),
    exceeds(
        section=7,
        claim="With distance, gender is still weaker",
        encoders=BERT,
        high=Accuracies("distance_subject", "number animacy", at=OFF_SUBJECT),
        low=Accuracies("distance_subject", "gender", at=OFF_SUBJECT),
    ),
    exceeds(
        section=7,
        claim="With distance, number drops on the object",
        encoders=ELMO,
        high=Accuracies("subject", "number", at="object"),
        low=Accuracies("distance_subject", "number", at="object"),
    ),
    at_chance(
        section=8,
        claim="GloVe is at chance on identity off the subject",
        encoders=GLOVE,
        chance=100 / 30,
        cells=Accuracies("identity", "subject", at=OFF_SUBJECT),
    ),
    at_chance(
        section=8,
        claim="GPT is at chance on identity before the subject",
        encoders=GPT,
        chance=100 / 30,
        cells=Accuracies("identity", "subject", at="det1"),
    ),
    # The tasks of configs/identity.yaml.
    *(
        same_shape(
            section=8,
            claim=f"Identity keeps its pattern with k = {k}",
            encoders=CONTEXTUAL,
            one=Accuracies("identity", "subject", at=AFTER_SUBJECT),
            two=Accuracies("identity", f"subject_{k}", at=AFTER_SUBJECT),
        )
        for k in (10, 100)
    ),
    *(
        exceeds(
            section=8,
            claim=f"Identity is weaker with k = {k} than with 30",
            encoders=CONTEXTUAL,
            high=Accuracies("identity", "subject", at=AFTER_SUBJECT),
            low=Accuracies("identity", f"subject_{k}", at=AFTER_SUBJECT),
        )
        for k in (10, 100)
    ),
    at_least(
        section=8,
        claim="Identity is far above chance everywhere",
        encoders=BERT,
        bound=WELL_ABOVE_CHANCE,
        cells=Accuracies("identity", "subject", at=ALL),
    ),
    at_least(
        section=8,
        claim="Identity is far above chance from the subject on",
        encoders=GPT,
        bound=WELL_ABOVE_CHANCE,
        cells=Accuracies("identity", "subject", at=AFTER_SUBJECT),
    ),
    at_least(
        section=8,
        claim="Identity is far above chance on the subject",
        encoders=ELMO,
        bound=WELL_ABOVE_CHANCE,
        cells=Accuracies("identity", "subject", at="subject"),
    ),
    below(
        section=8,
        claim="Identity is well below 100%",
        encoders=CONTEXTUAL,
        bound=STRONG,
        cells=Accuracies("identity", "subject", at=AFTER_SUBJECT),
    ),
    exceeds(
        section=8,
        claim="BERT is strongest on the subject's own identity",
        encoders=ELMO + GPT,
        high=Accuracies("identity", "subject", at="subject", other="bert"),
        low=Accuracies("identity", "subject", at="subject"),
    ),
    exceeds(
        section=8,
        claim="Identity is stronger on the verb than on the subject",
        encoders=ELMO + GPT,
        high=Accuracies("identity", "subject", at="verb"),
        low=Accuracies("identity", "subject", at="subject"),
    ),
    exceeds(
        section=8,
        claim="Identity peaks on the object's determiner",
        encoders=GPT,
        high=Accuracies("identity", "subject", at="det2"),
        low=Accuracies("identity", "subject", at="subject verb object"),
    ),
    exceeds(
        section=8,
        claim="Identity stays near the word",
        encoders=ELMO,
        high=Accuracies("identity", "subject", at="subject verb"),
        low=Accuracies("identity", "subject", at="det1 det2 object"),
    ),
    at_least(
        section=8,
        claim="Verb and object identity are strong throughout too",
        encoders=BERT,
        bound=WELL_ABOVE_CHANCE,
        cells=Accuracies("identity", "verb object", at=ALL),
    ),
    exceeds(
        section=8,
        claim="Identity is weaker than features",
        encoders=CONTEXTUAL,
        high=Accuracies("subject", NOUN, at=AFTER_SUBJECT),
        low=Accuracies("identity", "subject", at=AFTER_SUBJECT),
    ),
    exceeds(
        section=9,
        claim="Number and animacy are stronger than gender",
        encoders=BERT + ELMO,
        high=Accuracies("subject", "number animacy", at=ALL),
        low=Accuracies("subject", "gender", at=ALL),
    ),
    ranks(
        section=9,
        claim="Number is the strongest noun feature",
        encoders=BERT + ELMO,
        high=Accuracies("subject", "number", at=ALL),
        low=Accuracies("subject", "gender animacy", at=ALL),
    ),
    exceeds(
        section=9,
        claim="Object animacy reaches further than ELMo's",
        encoders=BERT,
        high=Accuracies("object", "animacy", at="det1 subject"),
        low=Accuracies("object", "animacy", at="det1 subject", other="elmo"),
    ),
    Claim(
        section=9,
        claim="Distance costs more than it costs BERT and GPT",
        test=f"the fall of subject number at the object, with distance, less the larger of theirs is above {GAP}",
        encoders=ELMO,
        figures=_elmo_loses_most_with_distance,
        sides=_number_near_and_far,
    ),
    exceeds(
        section=9,
        claim="Earlier information is put before later",
        encoders=GPT,
        high=Accuracies("subject", NOUN, at="subject"),
        low=Accuracies("object", NOUN, at="object"),
    ),
    Claim(
        section=9,
        claim="BERT and ELMo are more alike than either is to GPT",
        test=(
            "on subject tasks from the subject on, each one's mean absolute difference from GPT is above theirs "
            "from each other"
        ),
        encoders=BERT,
        figures=_bidirectional_models_agree,
        sides=_subject_means,
    ),
]
