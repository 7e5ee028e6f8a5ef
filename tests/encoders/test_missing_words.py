"""Words that are found by their characters, and words that are not there."""

import numpy as np
import pytest

from neighborprobe.encoders.base import fill_missing_words
from neighborprobe.encoders.elmo import probed_tokens
from neighborprobe.encoders.word_vectors import WordVectorEncoder
from neighborprobe.storage.sentences import Sentences


def with_spans(text, *words):
    """One row, with a position for each word. None is a missing one."""
    spans = {f"p{i}_span": [f"{text.index(w)}:{text.index(w) + len(w)}" if w else ""] for i, w in enumerate(words)}
    return Sentences([text], [f"p{i}" for i in range(len(words))], np.array([[0 if w else -1 for w in words]]), spans)


CASES = [
    ("the world's end", ["world", "'s"]),
    ("Voici l'homme.", ["l'", "homme"]),
    ("an e-mail", ["e", "-", "mail"]),
    ("just $5!", ["$", "5", "!"]),
]


@pytest.mark.parametrize(("text", "words"), CASES)
def test_a_word_gets_its_own_token_and_its_own_entry(tmp_path, text, words):
    sentences = fill_missing_words(with_spans(text, None, *words))
    tokens, places = probed_tokens(sentences, 0)
    assert [tokens[place] for place in places[1:]] == words
    entries = dict.fromkeys([*words, *text.split()])
    (tmp_path / "vectors.txt").write_text("".join(f"{entry} {i}.5 0.5\n" for i, entry in enumerate(entries)))
    (batch,) = WordVectorEncoder(tmp_path / "vectors.txt").embed(sentences, [0])
    assert batch.vectors[0][0, 1:, 0].tolist() == [i + 0.5 for i in range(len(words))]
