"""A probed word gets its own tokens, or the sentence is refused."""

import unicodedata

import numpy as np
import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import normalizers

from neighborprobe.encoders.alignment import Aligner
from neighborprobe.errors import InputError
from neighborprobe.storage.sentences import Sentences, word_spans
from tiny_models import WORDS, tokenizer

KINDS = ["wordpiece", "bytes", "sentencepiece"]


def pieces_of(aligner, text, index, span=None):
    (each,) = aligner.tokenize(Sentences([text], ["word"], np.array([[index]]), {"word_span": [span]} if span else {}))
    return each.places[0]


def letters(text):
    return [each for each in unicodedata.normalize("NFKD", text) if each.isalnum()]


AWKWARD = (
    "\x00\x10\x7f\x85\xa0\xad\xb4\u0301\u200b\u200d\u200e\u2019\u201c\u2026\u2581\u3000\ufb01\ufeff\ufffdé日\t.,'\""
)
characters = st.sampled_from(AWKWARD) | st.characters(exclude_categories=["Cs"])
chunks = st.lists(st.sampled_from(WORDS.split()) | characters, min_size=1, max_size=3).map("".join)
texts = st.lists(st.sampled_from(WORDS.split()) | chunks, min_size=1, max_size=6).map(" ".join)


def require_right_span_or_refusal(own, examples):
    """The tokens before, of and after a word must spell what those parts of the text spell by themselves."""
    aligner, outcomes = Aligner(own, pooling="mean"), []

    def spelled(text):
        return letters(own.decode(own(text).input_ids, skip_special_tokens=True))

    @settings(max_examples=examples, derandomize=True, database=None, deadline=None)
    @given(texts)
    def check(text):
        ids = own(text).input_ids
        for index, (start, end) in enumerate(word_spans(text)):
            try:
                pieces = pieces_of(aligner, text, index)
            except InputError:
                outcomes.append(False)
                continue
            outcomes.append(True)
            parts = ids[: pieces[0]], ids[pieces[0] : pieces[-1] + 1], ids[pieces[-1] + 1 :]
            found = [letters(own.decode(part, skip_special_tokens=True)) for part in parts]
            assert found[1] == spelled(text[start:end])
            assert found[0] == spelled(text[:start]) or own.unk_token_id in ids
            assert found[2] == spelled(text[end:]) or own.unk_token_id in ids

    check()
    assert np.mean(outcomes) > 0.6


@pytest.mark.parametrize("kind", KINDS)
def test_any_sentence_gives_the_right_span_or_a_refusal(kind):
    require_right_span_or_refusal(tokenizer(kind), examples=100)


@pytest.fixture(scope="module", params=["google-t5/t5-small", "FacebookAI/xlm-roberta-base"])
def published(request):
    return transformers.AutoTokenizer.from_pretrained(request.param)


@pytest.mark.slow
def test_the_same_holds_for_published_sentencepiece_models(published):
    require_right_span_or_refusal(published, examples=300)


@pytest.mark.slow
@pytest.mark.parametrize("text", ["\x10\x10The owls sleep here.", "\x10\x10\x10\x10The dog dog dog"])
def test_offsets_that_slip_are_refused(published, text):
    with pytest.raises(InputError, match=r"loses the place of .* \(U\+0010 control character\)"):
        pieces_of(Aligner(published), text, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_token_of_two_words_is_named_where_one_of_them_is_probed(kind):
    own = tokenizer(kind)
    own.add_tokens(["near the"])
    aligner, text = Aligner(own), "The owls near the cat sleep."
    for index in (2, 3):
        with pytest.raises(InputError, match=r"row 2 .*the token 'near the' holds more than"):
            pieces_of(aligner, text, index)
    tokens = own.tokenize(text, add_special_tokens=True)
    assert tokens[pieces_of(aligner, text, 1)[0]].endswith("owls")
    assert tokens[pieces_of(aligner, text, 2, "9:17")[0]] == "near the"


@pytest.mark.parametrize("kind", KINDS)
def test_words_that_one_token_joins_are_found_and_never_read_apart(kind):
    aligner = Aligner(tokenizer(kind))
    spans = {"a_span": ["4:7"], "b_span": ["7:8"], "c_span": ["9:14"]}
    sentences = Sentences(["The owls sleep"], list("abc"), np.zeros((1, 3), dtype=int), spans)
    assert list(aligner.joined_words(sentences)) == [(0, "a"), (0, "b")]
    with pytest.raises(InputError, match="the token 'owls' holds more than 'owl'"):
        aligner.tokenize(sentences)


def test_a_token_may_hold_the_punctuation_next_to_its_word():
    own = tokenizer("bytes")
    own.add_tokens(["here."])
    assert own.tokenize("sleep here.")[pieces_of(Aligner(own), "sleep here.", 1)[0]] == "here."


def test_the_character_that_cannot_be_read_is_named():
    with pytest.raises(InputError, match=r"cannot read '\u2019' \(U\+2019 right single quotation mark\)"):
        pieces_of(Aligner(tokenizer("wordpiece")), "It doesn\u2019t sleep.", 1)


def test_a_character_that_is_skipped_without_an_unknown_token_is_refused():
    own = tokenizer("bytes")
    # Without the step that spells characters as bytes, the vocabulary lacks most of them.
    own.backend_tokenizer.normalizer = normalizers.Replace(" ", "Ġ")
    own.backend_tokenizer.pre_tokenizer = None
    for text, message in (("The owl日 sleep", "cannot read '日'"), ("日The owl sleep", "loses the place of 'owl'")):
        with pytest.raises(InputError, match=message):
            pieces_of(Aligner(own), text, 1)
