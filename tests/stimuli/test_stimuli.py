import shutil
from collections import Counter
from functools import cache

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.task import Task
from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.stimuli.lexicon import load_lexicon
from neighborprobe.stimuli.templates import generate_sentences
from neighborprobe.storage.files import ROOT
from neighborprobe.storage.sentences import read_sentences, words_of, write_sentences

PAPER = load_config()
IDENTITY = [task for task in PAPER.tasks if task.startswith("identity")]
BINARY = [task for task in PAPER.tasks if task not in IDENTITY]
NOUNS, VERBS, ADJECTIVES = (
    pd.read_csv(ROOT / f"resources/lexicon/{name}.tsv", sep="\t", keep_default_na=False, index_col="lemma")
    for name in ("nouns", "verbs", "adjectives")
)


def generate(task, **changes):
    config = load_config(changes | {"tasks": [task]})
    return generate_sentences(config.recipe(task), load_lexicon(config.lexicon, [config.recipe(task)]))


def as_table(sentences, target):
    """The probed words by position, and the sentence without its target as `context`."""
    table = pd.DataFrame(sentences.columns | {"sentence": sentences.texts})
    words = [text.rstrip(".").split(" ") for text in sentences.texts]
    for position, indices in zip(sentences.positions, sentences.indices.T, strict=True):
        table[position] = [row[i] for row, i in zip(words, indices, strict=True)]
        if position == target:
            table["context"] = [" ".join(row[:i] + row[i + 1 :]) for row, i in zip(words, indices, strict=True)]
    return table


paper_sentences = cache(generate)


@cache
def paper_task(task):
    return as_table(paper_sentences(task), PAPER.target(task))


@pytest.mark.parametrize("task", PAPER.tasks)
def test_sizes_balance_and_word_counts(task):
    table, target = paper_task(task), PAPER.target(task)
    assert Counter(table.split) == {"train": 4000, "test": 1000}
    assert Counter(table.fold) == dict.fromkeys("01234", 1000) and set(table.fold[table.split == "test"]) == {"0"}
    assert table.sentence.is_unique
    counts = pd.crosstab(table.label, table.fold)
    assert (counts.max() - counts.min()).max() <= (task in IDENTITY)
    assert set(table.det1) == {"The"} and set(table.det2) == {"the"}
    assert all(table[slot].nunique() == 100 for slot in {"subject", "verb", "object"} - {target})
    per_label = 1 if task in IDENTITY else {"gender": 42, "dynamic": 36}.get(PAPER.feature(task), 50)
    assert set(table.groupby("label")[target].nunique()) == {per_label}


@pytest.mark.parametrize("task", BINARY)
def test_matched_pairs_and_folds_by_lemma(task):
    table, words = paper_task(task), VERBS if "verb" in task else NOUNS
    assert (pd.crosstab(table.context, table.label) == 1).all(axis=None)
    assert table.groupby("context").fold.nunique().max() == 1
    groups = table.target_lemma.map(lambda lemma: words.group[lemma] or lemma)
    assert table.groupby(groups).fold.nunique().max() == 1
    words_in_folds = table.groupby(["fold", "label"]).target_lemma.nunique()
    assert words_in_folds.max() - words_in_folds.min() <= 1


@pytest.mark.parametrize("task", BINARY)
def test_labels_are_the_lexicons(task):
    words, feature = VERBS if "verb" in task else NOUNS, PAPER.feature(task)
    for lemma, label, word in paper_task(task)[["target_lemma", "label", PAPER.target(task)]].drop_duplicates().values:
        if feature in ("number", "tense"):
            assert words[label][lemma] == word
        else:
            assert words["aspect" if feature == "dynamic" else feature][lemma] == label
            assert word == words["past" if "verb" in task else "singular"][lemma]


@pytest.mark.parametrize("task", IDENTITY)
def test_identity_shares_words_splits_contexts_and_balances_them(task):
    table, target = paper_task(task), PAPER.target(task)
    assert (table.label == table[target]).all()
    assert set(table.groupby("fold").label.nunique()) == {30}
    assert table.groupby("context").fold.nunique().max() == 1
    for _, fold in table.groupby("fold"):
        for slot in {"subject", "verb", "object"} - {target}:
            counts = pd.crosstab(fold[slot], fold.label)
            assert (counts.max(axis=1) - counts.min(axis=1)).max() <= 1


@pytest.mark.parametrize("task", [task for task in PAPER.tasks if "animacy" not in task])
def test_words_fit_each_other(task):
    classes = {noun[form]: noun["class"] for _, noun in NOUNS.iterrows() for form in ("singular", "plural")}
    forms = ("past", "present") if "tense" in task else ("past",)
    verbs = {verb[form]: (verb.subjects.split(), verb.objects.split()) for verb in VERBS.iloc for form in forms}
    describes = ADJECTIVES.describes.str.split().to_dict()
    for row in paper_task(task).itertuples():
        assert classes[row.subject] in verbs[row.verb][0] and classes[row.object] in verbs[row.verb][1]
        if "distance" in task:
            words = row.sentence.split()
            assert classes[row.subject] in describes[words[4]]
            assert classes[row.object] in describes[words[7]] and classes[row.object] in describes[words[9]]


def test_clauses_stay_grammatical_without_giving_the_label_away():
    for task in ("distance_subject_number", "distance_subject_animacy"):
        assert {" ".join(text.split()[2:4]) for text in paper_task(task).sentence} == {"that seemed"}
    assert set(paper_task("verb_tense").subject) <= set(NOUNS.singular)


def test_aspect_and_causativity_do_not_stand_in_for_each_other():
    assert set(VERBS.aspect[paper_task("verb_causative").target_lemma]) == {"dynamic"}
    assert "alternating" not in set(VERBS.causative[paper_task("verb_dynamic").target_lemma])


@pytest.mark.parametrize("task", PAPER.tasks)
def test_the_audit_passes(task):
    findings = audit(task, Task(paper_sentences(task), PAPER.revealing_positions(task)), {})
    assert set(findings.severity) == {"ok"}


def test_the_seed_decides():
    small = {"sentences": {"train": 40, "test": 20}}
    assert generate("verb_causative", **small).texts == generate("verb_causative", **small).texts
    assert generate("verb_causative", **small).texts != generate("verb_causative", seed=1, **small).texts


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(BINARY), st.integers(1, 150), st.integers(1, 50), st.integers(0, 1000))
def test_controls_hold_at_any_size(task, train, test, seed):
    sentences = generate(task, seed=seed, sentences={"train": 2 * train, "test": 2 * test})
    table = as_table(sentences, PAPER.target(task))
    assert Counter(table.split) == {"train": 2 * train, "test": 2 * test}
    assert (pd.crosstab([table.fold, table.context], table.label) == 1).all(axis=None)
    assert table.groupby("target_lemma").fold.nunique().max() == 1


def test_k_is_a_setting():
    sentences = generate("identity_verb", identity_words=7, sentences={"train": 70, "test": 14})
    assert set(Counter(sentences.columns["label"]).values()) == {12}
    own_k = {"identity_verb": {"identity_words": 2}}
    sentences = generate("identity_verb", task_definitions=own_k, sentences={"train": 70, "test": 14})
    assert set(Counter(sentences.columns["label"]).values()) == {42}


def test_an_impossible_request_says_how_much_is_short():
    # 8 lemmas for training, in 2 forms, with 3 verbs and 3 objects.
    with pytest.raises(InputError, match="144 distinct train sentences, 3,856 short of 4,000"):
        generate("verb_tense", target_words=20, context_words=3)
    with pytest.raises(InputError, match="`identity_words` is 900"):
        generate("identity_subject", identity_words=900)
    with pytest.raises(InputError, match="at least 30"):
        generate("identity_subject", sentences={"test": 10})


def test_the_table_round_trips(tmp_path):
    sentences = generate("distance_verb_tense", sentences={"train": 4, "test": 2})
    write_sentences(sentences, tmp_path / "task.tsv")
    header = (tmp_path / "task.tsv").read_text().splitlines()[0].split("\t")
    assert header == ["split", "fold", "label", "sentence", "target_lemma", *sentences.positions, "target_group"]
    again = read_sentences(tmp_path / "task.tsv")
    assert (again.texts, again.columns) == (sentences.texts, sentences.columns)
    assert again.indices.tolist() == [[0, 1, 5, 6, 10]] * 6


def test_punctuation_is_no_part_of_a_word():
    assert words_of('"The ex-wife," he said - twice.') == ["The", "ex-wife", "he", "said", "-", "twice"]


@pytest.fixture
def lexicon(tmp_path):
    return shutil.copytree(ROOT / "resources/lexicon", tmp_path / "lexicon")


@pytest.mark.parametrize(
    ("table", "row", "task", "message"),
    [
        ("nouns", "zorb\tzorb\tzorbs\tperson\tfemale\tanimate\t", "subject_gender", "gender 'female' is not one of"),
        ("nouns", "zorb\tzorb\tzorb\tperson\t\tanimate\t", "subject_number", "plural 'zorb' equals the singular"),
        ("nouns", "zorb\tzorb\tNA\tperson\t\tanimate\t", "subject_number", "'NA' may mean no value"),
        ("nouns", "zorb\tzorb\t\tperson\t\tanimate\tNA", "verb_tense", "group 'NA' may mean no value"),
        ("nouns", "zorb\tzorb\t\tperson\tNA\tanimate\t", "verb_tense", "gender 'NA' may mean no value"),
        ("verbs", "zorb\tzorbed\t\t\t\tperson\tNA\t", "subject_number", "objects 'NA' may mean no value"),
        ("nouns", "zorb\tjudge\t\tperson\t\tanimate\t", "subject_number", "'judge' is also in an earlier row"),
        ("nouns", "judge\tzorb\t\tperson\t\tanimate\t", "verb_tense", "'judge' has a row already"),
        ("nouns", "zorb\tzorb\t\tpersn\t\tanimate\t", "verb_tense", "Did you mean 'person'"),
        ("nouns", "\tzorb\t\tperson\t\tanimate\t", "verb_tense", "is empty"),
        ("verbs", "zorb\tzorbed\t\t\t\tperson\tpersons\t", "subject_number", "Did you mean 'person'"),
    ],
)
def test_a_wrong_row_is_named(lexicon, table, row, task, message):
    path = lexicon / f"{table}.tsv"
    path.write_text(path.read_text() + row + "\n")
    with pytest.raises(InputError, match=f"{table}.tsv, row {len(path.read_text().splitlines())}.*{message}"):
        generate(task, lexicon=str(lexicon))


def test_a_misspelt_value_of_where_is_refused():
    slots = {"subject": {"where": {"class": ["person", "anmal"]}}}
    with pytest.raises(InputError, match=r"unknown value 'anmal'\. Did you mean 'animal'"):
        generate("subject_number", task_definitions={"subject_number": {"slots": slots}})


def test_where_may_allow_a_value_that_no_row_has():
    slots = {"subject": {"where": {"class": ["person", "robot"]}}}
    assert len(generate("subject_number", task_definitions={"subject_number": {"slots": slots}})) > 0
    slots = {"subject": {"where": {"class": ["robot"]}}}
    with pytest.raises(InputError, match="unknown value 'robot'"):
        generate("subject_number", task_definitions={"subject_number": {"slots": slots}})


def test_where_on_the_labels_does_not_hide_a_misspelt_one(lexicon):
    path = lexicon / "nouns.tsv"
    path.write_text(path.read_text() + "zorb\tzorb\tzorbs\tperson\tfeminin\tanimate\t\n")
    slots = {"subject": {"where": {"gender": ["masculine", "feminine"]}}}
    with pytest.raises(InputError, match="gender 'feminin' is not one of"):
        generate("subject_gender", lexicon=str(lexicon), task_definitions={"subject_gender": {"slots": slots}})


def test_targets_of_several_words_keep_their_pairs_in_one_fold(tmp_path):
    rows = [f"{'old ' * (n % 2)}{x}{n} {x}{n}x,{x}\n" for n in range(20) for x in "mfn"]
    (tmp_path / "nouns.csv").write_text("lemma,gender\n" + "".join(rows))
    (tmp_path / "verbs.csv").write_text("lemma\n" + "".join(f"v{n}\n" for n in range(100)))
    slots = {"noun": {"table": "nouns", "where": {"gender": ["m", "f"]}}, "verb": {"table": "verbs"}}
    sentences = generate(
        "mine",
        lexicon=str(tmp_path),
        sentences={"train": 160, "test": 40},
        templates={"own": {"text": "The {noun} {verb}.", "slots": slots, "positions": list(slots)}},
        task_definitions={"mine": {"template": "own", "target": "noun", "feature": "gender", "labels": ["m", "f"]}},
    )
    write_sentences(sentences, tmp_path / "mine.tsv")
    task = Task(read_sentences(tmp_path / "mine.tsv"), ["noun"])
    assert (pd.crosstab([task.sentences.folds, task.contexts], task.labels) == 1).all(axis=None)
    assert task.sentences.fold_count == 5


def test_a_lexicon_saved_from_a_spreadsheet_gives_the_same_sentences(lexicon):
    text = (lexicon / "nouns.tsv").read_text().replace("\t", ";").replace("feminine", "Feminine")
    header, rest = text.split("\n", 1)
    (lexicon / "nouns.tsv").unlink()
    (lexicon / "nouns.csv").write_text(f"My nouns\n\n{header.upper()}\n{rest}", encoding="utf-8-sig", newline="\r\n")
    small = {"sentences": {"train": 40, "test": 20}}
    assert generate("subject_gender", lexicon=str(lexicon), **small).texts == generate("subject_gender", **small).texts


def test_a_users_template_with_agreement_and_conditions(tmp_path):
    nouns = {"masculine": "Hund Tisch Baum Wagen", "feminine": "Katze Tür Lampe Uhr", "neuter": "Haus Buch Kind Boot"}
    rows = [f"{noun},{gender}\n" for gender, words in nouns.items() for noun in words.split()]
    (tmp_path / "nouns.csv").write_text("lemma,gender\n" + "".join(rows))
    (tmp_path / "articles.csv").write_text("lemma,gender\nder,masculine\ndie,feminine\ndas,neuter\n")
    (tmp_path / "places.csv").write_text("lemma\nim Hof\nam alten Markt\nhier\ndort\n")
    slots = {
        "article": {"table": "articles", "match": {"gender": "noun.gender"}, "reveals_label": True},
        "noun": {"table": "nouns"},
        "place": {"table": "places"},
    }
    texts = {"early": "{article} {noun} ist {place}.", "late": "{place} ist {article} {noun}."}
    task = {"template": "early", "test_template": "late", "target": "noun", "feature": "gender", "labels": list(nouns)}
    sentences = generate(
        "mine",
        lexicon=str(tmp_path),
        sentences={"train": 24, "test": 9},
        templates={name: {"text": text, "slots": slots, "positions": list(slots)} for name, text in texts.items()},
        task_definitions={"mine": task},
    )
    table = as_table(sentences, "noun")
    assert (
        table.article.str.lower() == table.label.map({"masculine": "der", "feminine": "die", "neuter": "das"})
    ).all()
    assert set(table.place.str.lower()) == {"hof", "markt", "hier", "dort"}
    assert Counter(zip(table.split, table.condition, strict=True)) == {("train", "early"): 24, ("test", "late"): 9}
    assert "fold" not in table
