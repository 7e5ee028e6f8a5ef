"""Tokenize a sentence table, and find the tokens of each probed word and of the answer.

A token's place is its index among the tokens of its sentence. A word's tokens, or pieces, are found by their offsets.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple, cast

from neighborprobe.encoders.base import Context
from neighborprobe.encoders.prompts import (
    Prompt,
    cut_at_blanks,
    masked,
    predicts,
    unchanged_prompt,
    up_to_blank,
    words_for_blanks,
)
from neighborprobe.errors import InputError
from neighborprobe.storage.sentences import Sentences, Span

SENTENCES_PER_CALL = 2000
WRITTEN_TOKEN = re.compile(r"<\|\w+\|>")
POOLINGS = {"last": slice(-1, None), "first": slice(1), "mean": slice(None)}
# Where a model answers: at its mask, for the next token, or nowhere.
Reading = Literal["mask", "next"] | None


class Tokenized(NamedTuple):
    """A sentence's token ids and, for each position, the places of the tokens whose mean is its vector."""

    ids: tuple[int, ...]
    places: list[list[int]]
    row: int
    # The place at which the model predicts the expected word: the mask, or the last token before the blank.
    answer: int | None = None


class Encoding(NamedTuple):
    """A text's tokens. Those in `own` come from the text; the tokenizer added the others around them."""

    text: str
    ids: list[int]
    offsets: list[Span]
    own: range


class Misaligned(Exception):
    """A word has no tokens of its own. The message gives the cause and the remedy."""


class Joined(Misaligned):
    """One token holds letters of both the word and its neighbour."""


class Aligner:
    """Turns sentence tables into a model's inputs. The options are those of an encoder's definition."""

    def __init__(
        self,
        tokenizer: Any,
        *,
        pooling: str = "last",
        special_tokens: bool = True,
        bos_token: bool = False,
        alignment: str = "offsets",
        max_tokens: int | None = None,
    ) -> None:
        self.name = tokenizer.name_or_path
        if not getattr(tokenizer, "is_fast", False):
            raise InputError(
                f"{self.name} has only a slow tokenizer ({type(tokenizer).__name__}), which gives no character "
                "offsets to find words by. Use a model that has a tokenizer.json."
            )
        self.tokenizer, self.pooling, self.special_tokens = tokenizer, pooling, special_tokens
        self.alignment, self.max_tokens = alignment, max_tokens
        self.finder, self.added_tokens = WordFinder(tokenizer), set(tokenizer.get_added_vocab())
        openers = [each for each in (tokenizer.bos_token_id, tokenizer.cls_token_id) if each is not None]
        if bos_token and not openers:
            raise InputError(f"{self.name} has no beginning-of-sequence token. Remove `bos_token` from its definition.")
        self.openers = openers if bos_token else []

    def tokenize(self, sentences: Sentences, context: Context = "both") -> list[Tokenized]:
        """Tokenize every row. The model's `context` matters only for how a table with expected words is read."""
        prompts, reading = self._prompts(sentences, context)
        verbatim = "verbatim" in sentences.columns
        if verbatim:
            self._check_written_tokens(sentences)
        tokenized: list[Tokenized] = []
        for row, encoding in enumerate(self.encode([prompt.text for prompt in prompts], verbatim)):
            try:
                tokenized.append(self._align(sentences, row, encoding, prompts[row].spans, reading))
            except Misaligned as error:
                raise InputError(f"{sentences.place(row)}: {error}") from None
        return tokenized

    def joined_words(self, sentences: Sentences) -> Iterator[tuple[int, str]]:
        """Yield the row and position of each word that shares a token with its neighbour, as "lot" may in "alot"."""
        for row, encoding in enumerate(self.encode(sentences.texts)):
            for i, span in enumerate(sentences.probed_spans(row)):
                try:
                    if sentences.present[row, i]:
                        self._pieces(encoding, span, int(sentences.indices[row, i]), verbatim=False)
                except Joined:
                    yield row, sentences.positions[i]
                except Misaligned:
                    continue  # `tokenize` reports the word's other faults

    def _check_written_tokens(self, sentences: Sentences) -> None:
        for row, text in enumerate(sentences.texts):
            if foreign := sorted(set(WRITTEN_TOKEN.findall(text[self._foreign_start(text) :])) - self.added_tokens):
                raise InputError(
                    f"{sentences.place(row)}: {foreign[0]} is another model's special token, which {self.name} would "
                    "read as ordinary text. Remove it, or write this model's own."
                )

    def _foreign_start(self, text: str) -> int:
        """Return the length of another model's special token that starts a text, as <|endoftext|> in CausalGym."""
        found = WRITTEN_TOKEN.match(text)
        return found.end() if found and found[0] not in self.added_tokens else 0

    def piece_ids(self, words: list[str]) -> list[tuple[int, ...]]:
        """Return the tokens that each word has after another word, or none if it cannot be read."""
        found = []
        for encoding in self.encode([f"a {word}" for word in words]):
            try:
                found.append(tuple(encoding.ids[i] for i in self.finder.pieces(encoding, (2, len(encoding.text)))))
            except Misaligned:
                found.append(())
        return found

    def encode(self, texts: list[str], verbatim: bool = False) -> Iterator[Encoding]:
        """Yield each text's tokens, with the special ones that the settings ask for unless it is `verbatim`.

        Where verbatim texts start with another model's special token, this model's own take its place.
        """
        cuts = [self._foreign_start(text) if verbatim else 0 for text in texts]
        verbatim = verbatim and not any(cuts)
        for start in range(0, len(texts), SENTENCES_PER_CALL):
            batch = slice(start, start + SENTENCES_PER_CALL)
            some = [text[cut:] for text, cut in zip(texts[batch], cuts[batch], strict=True)]
            encoded = self.tokenizer(
                some, add_special_tokens=self.special_tokens and not verbatim, truncation=False, verbose=False
            )
            for text, cut, each in zip(some, cuts[batch], encoded.encodings, strict=True):
                ids, offsets, added = each.ids, each.offsets, each.special_tokens_mask
                if cut:
                    # Spaces keep the words at their characters.
                    text, offsets = " " * cut + text, [(begin + cut, end + cut) for begin, end in offsets]
                if self.openers and not verbatim and not set(ids[:1]) & set(self.openers):
                    ids, offsets, added = [self.openers[0], *ids], [(0, 0), *offsets], [1, *added]
                first = added.index(0) if 0 in added else min(1, len(ids))
                yield Encoding(text, ids, offsets, range(first, first + added.count(0)))

    def _prompts(self, sentences: Sentences, context: Context) -> tuple[list[Prompt], Reading]:
        """Return what the model is shown of each row, and where it answers."""
        rows = range(len(sentences))
        if predicts(sentences) and context == "left":
            return [up_to_blank(sentences, row, "a left-to-right model") for row in rows], "next"
        if predicts(sentences) and context == "both" and self.tokenizer.mask_token_id is not None:
            return [masked(sentences, row, self.tokenizer.mask_token) for row in rows], "mask"
        if context == "both":
            sentences = cut_at_blanks(sentences, "a model without a mask token")
        sentences = words_for_blanks(sentences, "a table of input embeddings")
        return [unchanged_prompt(sentences, row) for row in rows], None

    def _align(
        self, sentences: Sentences, row: int, encoding: Encoding, spans: list[Span | None], reading: Reading
    ) -> Tokenized:
        # A closing special token would say that no word follows.
        ids = encoding.ids[: encoding.own.stop] if reading == "next" else encoding.ids
        if self.max_tokens and len(ids) > self.max_tokens:
            raise InputError(
                f"{sentences.place(row)} has {len(ids)} tokens, and the model reads {self.max_tokens}. Shorten it."
            )
        answer = self._answer(ids, reading)
        places = [
            self._pieces(encoding, span, index, "verbatim" in sentences.columns) if span else [cast(int, answer)]
            for span, index in zip(spans, sentences.indices[row].tolist(), strict=True)
        ]
        return Tokenized(tuple(ids), places, row, answer)

    def _answer(self, ids: list[int], reading: Reading) -> int | None:
        """Return the place at which the model answers, if it does."""
        if reading == "mask":
            if (count := ids.count(self.tokenizer.mask_token_id)) != 1:
                raise Misaligned(f"the model would see {count} mask tokens. Write the blank alone, and no mask token.")
            return ids.index(self.tokenizer.mask_token_id)
        if reading == "next" and not ids:
            raise Misaligned("no token comes before the blank. Put a word there, or set the encoder's `bos_token`.")
        return len(ids) - 1 if reading else None

    def _pieces(self, encoding: Encoding, span: Span, index: int, verbatim: bool) -> list[int]:
        """Return the places of the tokens whose mean is the vector of the word at `span`, which has `index`."""
        word = encoding.text[slice(*span)]
        if self.alignment == "token_position":
            pieces = [index] if index < len(encoding.ids) else []
            self.finder.require_known(encoding, pieces, word)
            return pieces
        if verbatim and encoding.text[: span[1]].isspace():
            if not encoding.own.start:
                raise Misaligned(
                    f"a probed region has no word, and {self.name} has no special token to stand there. "
                    "List the other regions under `positions`."
                )
            return [encoding.own.start - 1]
        if verbatim and not word.strip():
            # An empty region of CausalGym takes the last token before it.
            if not encoding.text[: span[0]].strip():
                raise Misaligned(
                    "an empty span has no token before it. Start the sentence with a word or special token."
                )
            return self.finder.pieces(encoding, (0, span[0]))[-1:]
        return self.finder.pieces(encoding, span)[POOLINGS[self.pooling]]


class WordFinder:
    """Finds a word's tokens by their offsets, and makes sure that they cover that word and no other."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.unknown = tokenizer.unk_token_id
        # Byte-level tokenizers name their end-of-text token as the unknown one, and emit it only where it is written.
        ends_text = self.unknown is not None and self.unknown == tokenizer.eos_token_id
        self.end_of_text = tokenizer.eos_token if ends_text else None
        # Before a rare word, the space is a token of its own, and some tokenizers give it the first letter's offsets.
        marks = tokenizer.convert_tokens_to_ids(["▁", "Ġ"])
        self.spaces = {mark for mark in marks if mark is not None and not tokenizer.decode([mark]).strip()}
        self._is_dropped = cache(self._drops)
        self._odd_characters = lru_cache(1)(self._find_odd_characters)

    def pieces(self, encoding: Encoding, span: Span) -> list[int]:
        """Return the places of the tokens of `span`, which may hold several words and the spaces around them."""
        text, ids, offsets, own = encoding
        word = text[slice(*span)].strip()
        end = span[0] + len(text[slice(*span)].rstrip())
        start = end - len(word)
        overlapping = (i for i in own if offsets[i][0] < end and offsets[i][1] > max(start, offsets[i][0]))
        pieces = [i for i in overlapping if ids[i] not in self.spaces] if word else []
        self.require_known(encoding, pieces, word)
        first, last = pieces[0], pieces[-1]
        covered = min(start, offsets[first][0]), max(end, offsets[last][1])
        self._require_true_offsets(encoding, {first: covered[0], last + 1: covered[1]}, word)
        before, after = text[covered[0] : start].lstrip(), text[end : covered[1]].rstrip()
        for place, extra in ((first, before), (last, after)):
            # Punctuation that clings to a word is no other word.
            if not all(unicodedata.category(character).startswith("P") for character in extra):
                raise Joined(
                    f"the token {self.tokenizer.decode([ids[place]]).strip()!r} holds more than {word!r}, which thus "
                    "has no vector of its own. Reword or remove the sentence, or probe the whole token's span."
                )
        return pieces

    def require_known(self, encoding: Encoding, pieces: list[int], word: str) -> None:
        """Raise `Misaligned` if a word has no pieces, an unknown one, or a character that the tokenizer drops."""
        text, ids, offsets, _ = encoding
        unknown = [i for i in pieces if ids[i] == self.unknown and text[slice(*offsets[i])] != self.end_of_text]
        if pieces and not unknown and not any(map(self._is_dropped, word)):
            return
        causes = [each for each in word if not self._ids(each) or self.unknown in self._ids(each)]
        cause = next((f": it cannot read {_name_character(each)}" for each in causes if not each.isspace()), "")
        raise Misaligned(f"the tokenizer has no token for {word!r}{cause}. Replace it.")

    def _require_true_offsets(self, encoding: Encoding, starts: dict[int, int], word: str) -> None:
        """Offsets slip where a tokenizer deletes characters. So the tokens before each place in `starts` must spell
        what the text spells before that place's character."""
        text, ids, _, own = encoding
        if not (odd := self._odd_characters(text)):
            return
        for place, character in starts.items():
            if self._spell(ids[own.start : place]) != self._spell(self._ids(text[:character])):
                cause = _name_character(next((each for each in odd if not self._spell(self._ids(each))), odd[0]))
                raise Misaligned(
                    f"the tokenizer loses the place of {word!r}, probably because of {cause}. Remove that."
                )

    def _spell(self, ids: list[int]) -> str:
        return "".join(self.tokenizer.decode(ids).split())

    def _find_odd_characters(self, text: str) -> list[str]:
        return [each for each in dict.fromkeys(text) if not " " <= each <= "~" or self._is_dropped(each)]

    def _drops(self, character: str) -> bool:
        """Without an unknown token, a tokenizer skips what it cannot read. What its normalizer removes is no loss."""
        normalizer = self.tokenizer.backend_tokenizer.normalizer
        normal = normalizer.normalize_str(character) if normalizer else character
        return bool(normal.replace("▁", "").strip()) and self.spaces.issuperset(self._ids(character))

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]


def _name_character(character: str) -> str:
    return f"{character!r} (U+{ord(character):04X} {unicodedata.name(character, 'control character').lower()})"
