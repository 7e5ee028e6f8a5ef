"""Which of a tokenizer's pieces belong to each probed word."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences, Span

SENTENCES_PER_CALL = 2000
POOLINGS = {"last": slice(-1, None), "first": slice(1), "mean": slice(None)}


class Tokenized(NamedTuple):
    """A sentence's token ids and, for each position, the places of the tokens whose mean is its vector."""

    ids: tuple[int, ...]
    places: list[list[int]]
    row: int


class Aligner:
    def __init__(
        self,
        tokenizer: Any,
        *,
        pooling: str = "last",
        special_tokens: bool = True,
        alignment: str = "offsets",
        max_tokens: int | None = None,
    ) -> None:
        if not tokenizer.is_fast:
            raise InputError(f"The tokenizer of {tokenizer.name_or_path} gives no character offsets to align by.")
        self.tokenizer, self.pooling, self.special_tokens = tokenizer, pooling, special_tokens
        self.alignment, self.max_tokens = alignment, max_tokens
        # Byte-level tokenizers name their end-of-text token as the unknown one, and never emit it for text.
        self.unknown = tokenizer.unk_token_id
        # Before a rare word, the space is a token of its own, and some tokenizers give it the first letter's offsets.
        marks = tokenizer.convert_tokens_to_ids(["▁", "Ġ"])
        self.spaces = {mark for mark in marks if mark is not None and not tokenizer.decode([mark]).strip()}

    def tokenize(self, sentences: Sentences) -> list[Tokenized]:
        tokenized = []
        for row, (ids, offsets) in enumerate(self._encode(sentences.texts)):
            if self.max_tokens and len(ids) > self.max_tokens:
                raise InputError(
                    f"{sentences.place(row)} has {len(ids)} tokens, and the model reads {self.max_tokens}. Shorten it."
                )
            if self.alignment == "token_position":
                places = [[index] if index < len(ids) else [] for index in sentences.indices[row].tolist()]
            else:
                places = [self._pieces(ids, offsets, span) for span in sentences.probed_spans(row)]
            for position, pieces in enumerate(places):
                if not self._readable(ids, pieces):
                    word = sentences.probed_words(row)[position]
                    raise InputError(f"{sentences.place(row)}: the tokenizer has no token for {word!r}. Replace it.")
            tokenized.append(Tokenized(tuple(ids), [pieces[POOLINGS[self.pooling]] for pieces in places], row))
        return tokenized

    def piece_ids(self, words: list[str]) -> list[tuple[int, ...]]:
        """The tokens of each word after another word; none if it cannot be read."""
        found = []
        for word, (ids, offsets) in zip(words, self._encode([f"a {word}" for word in words]), strict=True):
            pieces = self._pieces(ids, offsets, (2, 2 + len(word)))
            found.append(tuple(ids[i] for i in pieces) if self._readable(ids, pieces) else ())
        return found

    def merged_words(self, words: list[str]) -> list[list[str]]:
        spellings: dict[tuple[int, ...], dict[str, str]] = defaultdict(dict)
        for word, ids in zip(words, self.piece_ids(words), strict=True):
            spellings[ids][word.lower()] = word
        return [sorted(same.values()) for ids, same in spellings.items() if ids and len(same) > 1]

    def _pieces(self, ids: list[int], offsets: list[Span], word: Span) -> list[int]:
        """Special tokens have empty offsets, and so belong to no word."""
        overlapping = (i for i, (start, end) in enumerate(offsets) if max(start, word[0]) < min(end, word[1]))
        return [i for i in overlapping if ids[i] not in self.spaces]

    def _readable(self, ids: list[int], pieces: list[int]) -> bool:
        return bool(pieces) and all(ids[i] != self.unknown for i in pieces)

    def _encode(self, texts: list[str]) -> Iterator[tuple[list[int], list[Span]]]:
        for start in range(0, len(texts), SENTENCES_PER_CALL):
            encoded = self.tokenizer(
                texts[start : start + SENTENCES_PER_CALL],
                add_special_tokens=self.special_tokens,
                return_offsets_mapping=True,
                truncation=False,
                padding=False,
                verbose=False,
            )
            yield from zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
