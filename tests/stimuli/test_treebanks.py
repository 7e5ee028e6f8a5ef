"""A treebank's words are found by their characters, its splits do not leak, and every match is accounted for."""

import gzip
import itertools
from collections import Counter

import pytest
import yaml
from conllu_files import NOUNS, SUBJECTS, both_numbers, clause, sentence, treebank
from hypothesis import given, settings
from hypothesis import strategies as st

from neighborprobe.config import load_config
from neighborprobe.config.treebanks import Treebank
from neighborprobe.errors import InputError
from neighborprobe.report.preview import preview
from neighborprobe.stimuli.conllu import read_trees
from neighborprobe.stimuli.treebank_splits import Candidate, choose_sides
from neighborprobe.stimuli.treebanks import Pattern, TreebankSearch
from neighborprobe.storage.sentences import read_sentences, write_sentences

KEYS = sentence(
    "The keys to the world's doors rust.",
    *("The the DET _ 2 det", "keys key NOUN Number=Plur 8 nsubj:pass", "to to ADP _ 7 case", "the the DET _ 5 det"),
    *("5-6 world's", "world world NOUN Case=Acc,Gen|Number=Sing 7 nmod", "'s 's PART _ 5 case"),
    *("doors door NOUN Number=Plur 2 nmod", "rust rust VERB _ 0 root", ". . PUNCT _ 8 punct"),
)
FRENCH = [
    *("L' le DET _ 2 det SpaceAfter=No", "homme homme NOUN Number=Sing 0 root", "3-4 du", "de de ADP _ 5 case"),
    *("le le DET _ 5 det", "Viêt~Nam Viêt PROPN _ 2 nmod"),
]


def trees(folder, content):
    (folder / "own.conllu").write_text(content, encoding="utf-8")
    return list(read_trees(str(folder / "own.conllu")))


def written(tree):
    return [span and tree.text[slice(*span)] for span in tree.spans]


def counts(search):
    return {reason: count for _, reason, count, _ in search.tally}


def sides(sentences, values):
    values, splits = list(values), sentences.columns["split"]
    return [{value for value, own in zip(values, splits, strict=True) if own == split} for split in ("train", "test")]


@pytest.mark.parametrize("text", ["L'homme du Viêt Nam", None])
def test_words_have_their_own_characters_or_none(tmp_path, text):
    empty_node = "5.1\tva\taller\tVERB\t_\t_\t_\t_\t_\t_\n\n"
    french, english = trees(tmp_path, sentence(text, *FRENCH)[:-1] + empty_node + KEYS)
    assert french.text == "L'homme du Viêt Nam"
    assert written(french) == ["L'", "homme", None, None, "Viêt Nam"]
    assert english.spans[3:6] == [(12, 15), (16, 21), (21, 23)]


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_gzip_and_line_ends_make_no_difference(tmp_path, end):
    (tmp_path / "own.conllu.gz").write_bytes(gzip.compress(KEYS.strip().replace("\n", end).encode("utf-8-sig")))
    (found,) = read_trees(str(tmp_path / "own.conllu.gz"))
    assert found[1:] == trees(tmp_path, KEYS)[0][1:]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\tnsubj\t_\t_", "\tnsubj\t_", "line 3: found 9 columns"),
        ("\t3\tnsubj", "\t7\tnsubj", "line 3: the head 7 is no other word of this sentence, which has 4"),
        ("\t3\tnsubj", "\tx\tnsubj", "line 3: .* the head 'x' is not a word's number"),
        ("The owl slept.", "The owls slept.", "line 4: the word is 'slept', but there the `# text` of line 1 has 's"),
        ("The owl slept.", "The owl slept. Yes.", "line 1: the `# text` goes on with 'Yes.'"),
        ("\n\n", "\n", "line 6: a comment follows a word"),
        ("3\tslept", "4\tslept", "line 4: expected word 3"),
    ],
)
def test_a_faulty_file_gets_its_line_and_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"own.conllu, {message}"):
        trees(tmp_path, (clause("owl", False) * 2).replace(old, new, 1))


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ({"a": {"deprel": "nsubj"}}, []),
        ({"a": {"deprel": "nsubj:*", "head": "b"}, "b": {}}, ["keys rust"]),
        ({"a": {"feats": {"Case": "Gen"}}}, ["world"]),
        ({"a": {"upos": "NOUN", "unless": {"lemma": "Key"}}}, ["world", "doors"]),
        ({"a": {"upos": "NOUN"}, "b": {"upos": "DET", "head": "a"}}, ["keys The", "world the"]),
        ({"a": {"upos": "NOUN", "offset": {"b": -1}}, "b": {"upos": "VERB"}}, ["doors rust"]),
        ({"a": {"upos": "NOUN", "distance": {"b": {"min": 3}}}, "b": {"upos": "VERB"}}, ["keys rust", "world rust"]),
        ({"a": {"lemma": "door"}, "b": {"upos": "NOUN"}}, ["doors world"]),
        ({"a": {"upos": "VERB"}, "b": {"last": True}}, ["rust ."]),
        ({"a": {"upos": "VERB"}, "b": {"last": True, "unless": {"upos": "PUNCT"}}}, ["rust rust"]),
        (
            {"a": {"deprel": "nmod"}, "b": {"upos": "DET", "head": "a", "optional": True}},
            ["world the", "doors"],
        ),
    ],
)
def test_patterns(tmp_path, words, found):
    (tree,) = trees(tmp_path, KEYS)
    pattern = Pattern(Treebank(file=["own"], words=words, target="a", label="upos"))
    assert [" ".join(written(tree)[at] for _, at in sorted(each.items())) for each in pattern.matches(tree)] == found


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"words": {"subject": {"upos": "noun"}}}, "no match. `words.subject` asks for the upos 'noun'.*mean 'NOUN'"),
        ({"words": {"subject": {"upos": "DET", "deprel": "root"}}}, "no match. No word has all the traits"),
        ({"words": {"subject": {"upos": "VERB", "head": "b"}, "b": {"upos": "DET"}}}, "no match. Each of its words"),
        ({"label": "number"}, "no target word has the `label` 'number'. Did you mean 'Number'"),
        ({"labels": ["Sing", "Plural"]}, "no target word has the Number 'Plural'. Did you mean 'Plur'"),
        ({"reach": 2}, "no train row has the position 'before2'"),
    ],
)
def test_a_pattern_that_cannot_work_says_why(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"file.conllu: .*{message}"):
        TreebankSearch(treebank(tmp_path, changes, file=both_numbers())).choose(0)


def test_every_match_is_kept_or_counted(tmp_path):
    fused = sentence("Im", "1-2 Im", "in in NOUN Number=Sing 2 nsubj", "dem dem VERB _ 0 root")
    odd = "".join(clause("cat", False).replace("Number=Sing", feats) for feats in ("_", "Number=Plur,Sing"))
    train = both_numbers(NOUNS[:4]) + clause("tailor", False) + clause("tailor", True, "ran") + fused + odd
    search = TreebankSearch(
        treebank(tmp_path, train=train, test=both_numbers(NOUNS[4:6]) + clause("baker", True, "sat"))
    )
    sentences = search.choose(0)
    assert counts(search) == {
        "sentences": 18,
        "target words": 18,
        "train": 8,
        "test": 4,
        "it repeats another row": 1,
        "a word has no characters of its own": 1,
        "the labels are balanced": 1,
        "the target has no Number": 1,
        "the target has several values of Number": 1,
        "the lemma of subject is on the other side": 1,
    }
    assert sides(sentences, sentences.columns["target_lemma"]) == [set(NOUNS[:4]), set(NOUNS[4:6])]


def test_a_test_word_is_not_trained_on_under_another_lemma(tmp_path):
    train = both_numbers(NOUNS[:4]) + clause("owl", False) + clause("owl", True).replace("\towl\t", "\towls\t")
    train = train.replace("\towl\towl\t", "\towl\towle\t")
    search = TreebankSearch(treebank(tmp_path, train=train, test=both_numbers(["owl", "poet"]).replace("slept", "sat")))
    sentences = search.choose(0)
    assert sides(sentences, sentences.columns["target_lemma"]) == [set(NOUNS[:4]), {"owl", "poet"}]
    assert counts(search)["its target is a test word, under another lemma"] == 2


def test_words_without_lemmas_get_a_warning(tmp_path, caplog):
    TreebankSearch(treebank(tmp_path, file=both_numbers().replace("\tslept\tVERB", "\t_\tVERB")))
    assert not caplog.text
    TreebankSearch(treebank(tmp_path, file=both_numbers().replace("\tbaker\tNOUN", "\t_\tNOUN")))
    assert "file.conllu, line 13: a word to keep apart has no lemma, as in 2 matches" in caplog.text


def test_forms_without_lemmas_stay_on_one_side(tmp_path):
    text = both_numbers()
    for noun in NOUNS:
        text = text.replace(f"\t{noun}\tNOUN", "\t_\tNOUN")
    for seed in range(5):
        sentences = TreebankSearch(treebank(tmp_path, file=text)).choose(seed)
        train, test = sides(sentences, [lemma.removesuffix("s") for lemma in sentences.columns["target_lemma"]])
        assert train | test == set(NOUNS) and not train & test


def test_a_tokenized_copy_is_the_same_sentence(tmp_path):
    both = clause("owl", True, other="poet")
    copy = both.replace("The owls slept, poets slept.", "The  owls slept , poets slept .")
    assert counts(TreebankSearch(treebank(tmp_path, file=both_numbers() + both + copy)))["it repeats another row"] == 2
    # Each file has a target of its own in that sentence.
    train = both_numbers(NOUNS[:3]) + both.replace("poet\tNOUN", "poet\tX")
    test = both_numbers(NOUNS[3:5]) + copy.replace("owl\tNOUN", "owl\tX")
    search = TreebankSearch(treebank(tmp_path, {"balance": False}, train=train, test=test))
    assert sum("poets" in text for text in search.choose(0).texts) == 1


def test_words_as_labels_have_any_letter_case(tmp_path):
    content = "".join(clause(noun, False, f"v{n}") for noun in NOUNS for n in range(5))
    search = TreebankSearch(treebank(tmp_path, {"label": "lemma", "labels": ["Owl", "POET"]}, file=content))
    assert Counter(search.choose(0).columns["label"]) == {"owl": 5, "poet": 5}


@pytest.mark.parametrize("text", ["{label: lemma, labels: [in, on]}", "{words: {subject: {form: no}}}"])
def test_a_word_that_yaml_takes_for_a_truth_value(text):
    with pytest.raises(InputError, match="Put the word in quotes"):
        load_config({"treebanks": {"mine": SUBJECTS | {"file": "own.conllu"} | yaml.safe_load(text)}})


def test_a_shared_lemma_goes_to_the_side_that_gains_most(tmp_path):
    often = "".join(clause("owl", plural, verb) for plural in (False, True) for verb in ("ran", "sat", "ate"))
    files = {"train": both_numbers([*NOUNS[:4], "owl"]), "test": both_numbers(["poet"]) + often}
    sentences = TreebankSearch(treebank(tmp_path, **files)).choose(0)
    assert Counter(sentences.columns["split"]) == {"train": 8, "test": 8}


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True), st.booleans(), st.booleans())
def test_splits_share_no_sentence_and_no_lemma(tmp_path_factory, random, is_pooled, verbs_too):
    def some():
        others = [None] * 60 + list(range(1, 40))
        draws = [(random.randrange(40), random.random() < 0.4, random.randrange(60)) for _ in range(80)]
        return "".join(clause(f"n{n}x", pl, f"v{v}", (o := random.choice(others)) and f"n{o}x") for n, pl, v in draws)

    files = {"file": some()} if is_pooled else {"train": some(), "test": some()}
    search = TreebankSearch(treebank(tmp_path_factory.mktemp("own"), {"disjoint": ["verb"] * verbs_too}, **files))
    sentences = search.choose(0)
    verbs = [sentences.probed_words(row)[1] for row in range(len(sentences))]
    for values in [sentences.texts, sentences.columns["target_lemma"], *[verbs] * verbs_too]:
        assert not set.intersection(*sides(sentences, values))
    sizes = Counter(zip(sentences.columns["split"], sentences.columns["label"], strict=True))
    assert all(sizes[split, "Sing"] == sizes[split, "Plur"] > 0 for split in ("train", "test"))
    totals = Counter()
    for outcome, _, count, _ in search.tally:
        totals[outcome] += count
    assert totals["matched"] - totals["dropped"] == totals["kept"] == len(sentences)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_the_search_keeps_as_many_rows_as_trying_every_split(random):
    splits = ("train", "test")
    rows = [(random.choice("ab"), str(random.randrange(9)), random.choice(splits)) for _ in range(50)]
    rows += [(label, split, split) for label in "ab" for split in splits] * 8

    def kept(side):
        sizes = Counter((split, label) for label, lemma, split in rows if side.get(lemma, lemma) == split)
        return sum(2 * min(sizes[split, "a"], sizes[split, "b"]) for split in splits)

    chosen = choose_sides(
        [Candidate(label, (lemma,), str(n), split) for n, (label, lemma, split) in enumerate(rows)], True, 0
    )
    best = max(kept(dict(zip("012345678", each, strict=True))) for each in itertools.product(splits, repeat=9))
    assert kept({row[1]: own.lemmas[0] for row, own in zip(rows, chosen, strict=True)}) == best


def test_neighbours_that_a_sentence_lacks_are_missing(tmp_path):
    content = both_numbers() + "".join(clause(noun, False, "ran", noun) for noun in NOUNS)
    sentences = TreebankSearch(treebank(tmp_path, {"reach": 3, "balance": False}, file=content)).choose(0)
    write_sentences(sentences, tmp_path / "task.tsv")
    table = read_sentences(tmp_path / "task.tsv")
    assert table.positions == ["subject", "verb", "before3", "before2", "before1", "after1", "after2", "after3"]
    assert table.probed_words(0) == ["tailor", "slept", "", "", "The", "slept", ".", ""]
    assert table.indices[0].tolist() == [1, 2, -1, -1, 0, 2, 2, -1]
    assert table.probed_words(21) == ["tailors", "ran", "tailor", "ran", ",", "ran", ".", ""]


def test_the_preview_shows_the_counts(tmp_path):
    entry = treebank(tmp_path, {"at_most": {"train": 6, "test": 2}, "reach": 1}, file=both_numbers()).source
    shown = preview(load_config({"tasks": ["mine"], "treebanks": {"mine": entry}}), "mine")
    assert "20  matched: target words" in shown and "12  dropped: `at_most` is reached" in shown
    assert "] [slept]." in shown and "[The]" not in shown and "neighbours are probed too, 1 on each side" in shown


@pytest.mark.parametrize(
    ("files", "task", "matched"),
    [
        ({"train": "en_ewt-ud-dev.conllu.gz", "test": "en_ewt-ud-test.conllu.gz"}, {"labels": ["Sing", "Plur"]}, 484),
        ({"file": "de_pud-ud-test.conllu.gz"}, {"label": "Gender", "labels": ["Masc", "Fem", "Neut"]}, None),
        (
            {"file": "vi_vtb-ud-test.first100.conllu"},
            {"words": {"subject": {"upos": ["NOUN", "VERB"]}}, "label": "upos"},
            None,
        ),
    ],
)
def test_public_treebanks_against_the_conllu_librarys_own_reading(shared, files, task, matched):
    import conllu

    paths = {key: shared / "treebanks" / name for key, name in files.items()}
    search = TreebankSearch(Treebank.model_validate(SUBJECTS | {key: str(path) for key, path in paths.items()} | task))
    assert matched in (None, len(search.matches) + counts(search).get("it repeats another row", 0))
    sentences, known = search.choose(0), {}
    for path in paths.values():
        text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
        wanted = set(sentences.columns["sent_id"])
        blocks = [block for block in text.split("\n\n") if block.partition("sent_id = ")[2].split("\n")[0] in wanted]
        known |= {each.metadata["sent_id"]: each for each in conllu.parse("\n\n".join(blocks))}
    assert len(sentences) > 200
    for row, (sent_id, label) in enumerate(zip(sentences.columns["sent_id"], sentences.columns["label"], strict=True)):
        assert sentences.texts[row] == known[sent_id].metadata["text"]
        same = known[sent_id].filter(form=sentences.probed_words(row)[0])
        assert any(label in (word["upos"], *(word["feats"] or {}).values()) for word in same)
