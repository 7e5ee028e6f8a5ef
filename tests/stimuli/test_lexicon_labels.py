"""The lexicon against public sources: the only disagreements are those settled in resources/lexicon.md.

Each check maps the lemmas that a source covers to whether the source agrees. Run with `-s` for the counts.
"""

from pathlib import Path

import pandas as pd
import pytest

REPO = Path(__file__).resolve().parents[2]
CHECKS = REPO.parent / "shared" / "data" / "lexicon-checks"


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="," if path.suffix == ".csv" else "\t", dtype=str, keep_default_na=False)


def lexicon(name: str) -> pd.DataFrame:
    return read(REPO / "resources" / "lexicon" / f"{name}.tsv")


def source(name: str) -> pd.DataFrame:
    if not (CHECKS / name).is_file():
        pytest.skip(f"{CHECKS / name} is absent; the public check data is not part of the repository")
    return read(CHECKS / name)


def regular_plural(word: str) -> str:
    if word.endswith("y") and word[-2] not in "aeiou":
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")


def wordnet_animacy() -> dict[str, bool]:
    """A noun is animate if its first sense is a person or an animal."""
    rows = lexicon("nouns").query("animacy != ''").merge(source("wordnet_nouns.tsv"), on="lemma")
    return {
        row.lemma: (row.first_sense_class in ("person", "animal")) == (row.animacy == "animate")
        for row in rows.itertuples()
    }


def wordnet_plurals() -> dict[str, bool]:
    """Where either side has an irregular plural, ours is one that WordNet lists."""
    rows = lexicon("nouns").query("plural != ''").merge(source("wordnet_nouns.tsv"), on="lemma")
    return {
        row.lemma: row.plural in row.irregular_forms.split(",")
        for row in rows.itertuples()
        if row.irregular_forms or row.plural != regular_plural(row.singular)
    }


def unimorph_forms() -> dict[str, bool]:
    """The past, and the present where we give one, are among UniMorph's variants."""
    rows = lexicon("verbs").merge(source("unimorph_verbs.tsv"), on="lemma", suffixes=("", "_theirs"))
    return {
        row.lemma: row.past in row.past_theirs.split(",") and row.present in ("", *row.present_3sg.split(","))
        for row in rows.itertuples()
    }


def lava_causative() -> dict[str, bool]:
    """LaVA lists verbs by their past form, and leaves most of them undecided."""
    decided = source("lava_verbs.csv").query("inch == '1' or non_inch == '1'")
    rows = lexicon("verbs").query("causative != ''").merge(decided, left_on="past", right_on="verb")
    return {row.lemma: (row.inch == "1") == (row.causative == "alternating") for row in rows.itertuples()}


def verbs_with_frame(column: str) -> pd.DataFrame:
    """Our verbs that VerbNet lists, with `has_frame` true if any of the verb's classes has the frame."""
    classes = source("verbnet_verbs.tsv")
    has_frame = (classes[column] == "1").groupby(classes["lemma"]).any().rename("has_frame")
    return lexicon("verbs").merge(has_frame.reset_index(), on="lemma")


def verbnet_causative() -> dict[str, bool]:
    rows = verbs_with_frame("patient_subject_frame").query("causative != ''")
    return {row.lemma: row.has_frame == (row.causative == "alternating") for row in rows.itertuples()}


def verbnet_transitivity() -> dict[str, bool]:
    return {row.lemma: row.has_frame for row in verbs_with_frame("transitive_frame").itertuples()}


SETTLED = {
    wordnet_animacy: "beef donkey leopard turtle",
    wordnet_plurals: "brother bus businessman fisherman gentleman policeman taxi woman",
    unimorph_forms: "",
    lava_causative: "",
    verbnet_causative: "dock rattle rock slam spill splash swirl tilt",
    verbnet_transitivity: "accuse beg describe donate identify owe release remember restore suspect tilt",
}


@pytest.mark.parametrize("check", SETTLED, ids=lambda check: check.__name__)
def test_disagreements_are_the_settled_ones(check):
    agrees = check()
    print(f"\n{check.__name__}: {sum(agrees.values())} of {len(agrees)} agree")
    assert agrees, "the source covers no word of the lexicon"
    assert {lemma for lemma, ok in agrees.items() if not ok} == set(SETTLED[check].split()), (
        "fix or blank the label, or keep it: add it to SETTLED and give the reason in resources/lexicon.md"
    )


def test_every_settled_disagreement_is_documented():
    page = (REPO / "resources/lexicon.md").read_text(encoding="utf-8")
    kept = page.partition("### Disagreements that are kept")[2]
    assert [word for words in SETTLED.values() for word in words.split() if f"`{word}`" not in kept] == []
