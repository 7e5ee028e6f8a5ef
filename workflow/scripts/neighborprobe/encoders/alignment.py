"""Tokenize a sentence table, and find the tokens of each probed word and of the answer.

A token's place is its index among the tokens of its sentence. A word's tokens, or pieces, are found by their offsets.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from neighborprobe.encoders.base import Context
from neighborprobe.encoders.prompts import (
    Prompt,
    Written,
    around_answer,
    blank_of,
    cut_at_blanks,
    predicts,
    refuse_positions_after_blank,
    unchanged_prompt,
    words_for_blanks,
    write_answer,
)
from neighborprobe.errors import InputError
from neighborprobe.storage.sentences import MISSING, Sentences, Span

SENTENCES_PER_CALL = 2000
WRITTEN_TOKEN = re.compile(r"<\|\w+\|>")
POOLINGS = {"last": slice(-1, None), "first": slice(1), "mean": slice(None)}
NOTHING_BEFORE_BLANK = "no token comes before the blank, and {} has no beginning-of-sequence token. Put a word there."
BosToken = Literal["auto"] | bool


class Answer(NamedTuple):
    """The tokens that an answer has in its sentence."""

    pieces: tuple[int, ...]
    # The number of each piece's word. An answer may be a phrase.
    words: tuple[int | None, ...]
    # Whether the text shows that a word ends with it.
    ends_a_word: bool


class Tokenized(NamedTuple):
    """A sentence's token ids and, for each position, the places of the tokens whose mean is its vector."""

    ids: tuple[int, ...]
    places: list[list[int]]
    row: int
    # The place at which the model predicts the expected word: the mask, or the last token before the blank.
    answer: int | None = None
    # The expected word and the foil.
    answers: tuple[Answer, ...] = ()


class Encoding(NamedTuple):
    """A text's tokens. Those in `own` come from the text; the tokenizer added the others around them."""

    text: str
    ids: list[int]
    offsets: list[Span]
    own: range
    # The number of each token's word, as the tokenizer splits words.
    words: list[int | None]


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Return the length of the prefix that two sequences have in common."""
    for place, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return place
    return min(len(first), len(second))


class Misaligned(Exception):
    """A word has no tokens of its own. The message gives the cause and the remedy."""


class Joined(Misaligned):
    """One token holds letters of both the word and its neighbour."""


class Aligner:
    """Turns sentence tables into a model's inputs. The options are those of an encoder's definition.

    `config_bos` is the beginning-of-sequence token of the model's config, for a tokenizer that names none.
    """

    def __init__(
        self,
        tokenizer: Any,
        *,
        pooling: str = "last",
        special_tokens: bool = True,
        bos_token: BosToken = "auto",
        alignment: str = "offsets",
        max_tokens: int | None = None,
        config_bos: int | None = None,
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
        self.openers = [each for each in (tokenizer.bos_token_id, tokenizer.cls_token_id) if each is not None]
        if not self.openers and config_bos in range(len(tokenizer)):
            self.openers = [config_bos]
        if bos_token is True and not self.openers:
            raise InputError(f"{self.name} has no beginning-of-sequence token. Remove `bos_token` from its definition.")
        self.bos_token = bos_token

    def tokenize(self, sentences: Sentences, context: Context = "both") -> list[Tokenized]:
        """Tokenize every row. The model's `context` matters only for how a table with expected words is read."""
        if "verbatim" in sentences.columns:
            self._check_written_tokens(sentences)
        has_mask = context == "both" and self.tokenizer.mask_token_id is not None
        if predicts(sentences) and (has_mask or context == "left"):
            rows = self._with_answers(sentences, has_mask)
        else:
            rows = self._without_answers(sentences, context)
        tokenized: list[Tokenized] = []
        try:
            for each in rows:
                self.require_room(sentences, each.row, len(each.ids))
                tokenized.append(each)
        except Misaligned as error:
            raise InputError(f"{sentences.place(len(tokenized))}: {error}") from None
        return tokenized

    def require_room(self, sentences: Sentences, row: int, tokens: int) -> None:
        if self.max_tokens and tokens > self.max_tokens:
            raise InputError(
                f"{sentences.place(row)} has {tokens} tokens, and the model reads {self.max_tokens}. Shorten it."
            )

    def joined_words(self, sentences: Sentences) -> Iterator[tuple[int, str]]:
        """Yield the row and position of each word that shares a token with its neighbour, as "lot" may in "alot"."""
        if not sentences.positions:
            return
        prompts = [_as_written(sentences, row) for row in range(len(sentences))]
        for row, encoding in enumerate(self.encode([prompt.text for prompt in prompts])):
            for i, span in enumerate(prompts[row].spans):
                try:
                    if span and sentences.present[row, i]:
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
                first = added.index(0) if 0 in added else min(1, len(ids))
                encoding = Encoding(text, ids, offsets, range(first, first + added.count(0)), each.word_ids)
                yield self._opened(encoding) if self.bos_token is True and not verbatim else encoding

    def encode_whole(self, texts: list[str], context: Context) -> Iterator[Encoding]:
        """Yield the tokens of texts that are scored from their first word on."""
        for encoding in self.encode(texts):
            yield self._for_first_word(encoding) if context == "left" else encoding

    def _for_first_word(self, encoding: Encoding) -> Encoding:
        """Give a left-to-right model a token from which to predict a text's first, if `bos_token` is auto."""
        if self.bos_token == "auto" and self.openers and encoding.own.start == 0:
            return self._opened(encoding)
        return encoding

    def _opened(self, encoding: Encoding) -> Encoding:
        """Put the beginning-of-sequence token first, unless it is there already."""
        text, ids, offsets, own, words = encoding
        if set(ids[:1]) & set(self.openers):
            return encoding
        own = range(own.start + 1, own.stop + 1)
        return Encoding(text, [self.openers[0], *ids], [(0, 0), *offsets], own, [None, *words])

    def _without_answers(self, sentences: Sentences, context: Context) -> Iterator[Tokenized]:
        """Yield each row for a model that predicts nothing in it."""
        if context == "both":
            sentences = cut_at_blanks(sentences, "a model without a mask token")
        sentences = words_for_blanks(sentences, "a table of input embeddings", needs_word=False)
        verbatim = "verbatim" in sentences.columns
        for row, encoding in enumerate(self.encode(sentences.texts, verbatim)):
            self.require_room(sentences, row, len(encoding.ids))
            indices, before_blank = sentences.indices[row].tolist(), None
            if MISSING in indices and (blank := blank_of(sentences, row)):
                encoding, before_blank = self._token_before(encoding, blank[0])
            places = [
                before_blank if before_blank and index == MISSING else self._pieces(encoding, span, index, verbatim)
                for span, index in zip(sentences.probed_spans(row), indices, strict=True)
            ]
            yield Tokenized(tuple(encoding.ids), places, row)

    def _token_before(self, encoding: Encoding, blank: int) -> tuple[Encoding, list[int]]:
        """Find the last token before a blank that follows no word: it comes first, or the text has no spaces.

        Input embeddings are every model's baseline in real text, so they must read all that the model does.
        """
        if earlier := [place for place in encoding.own if encoding.offsets[place][1] <= blank and blank > 0]:
            return encoding, earlier[-1:]
        if not self.openers:
            raise Misaligned(NOTHING_BEFORE_BLANK.format(self.name))
        return self._opened(encoding), [0]

    def _with_answers(self, sentences: Sentences, has_mask: bool) -> Iterator[Tokenized]:
        """Write each answer into its sentence, tokenize the sentence whole, and then mask the answer or cut there."""
        verbatim = "verbatim" in sentences.columns
        written = [
            [write_answer(sentences, row, answer) for row, answer in enumerate(sentences.columns[name])]
            for name in ("expected", "foil")
            if name in sentences.columns
        ]
        leads = self.encode([each.before.rstrip() for each in written[0]], verbatim)
        wholes = [self.encode([each.text for each in column], verbatim) for column in written]
        for row, (lead, *encodings) in enumerate(zip(leads, *wholes, strict=True)):
            texts = [column[row] for column in written]
            before, after = _context_of_answers(lead, encodings, texts)
            if not has_mask:
                refuse_positions_after_blank(sentences, row, "a left-to-right model")
                if before == 0:
                    encodings = list(map(self._for_first_word, encodings))
            spans = [range(each.own.start + before, each.own.stop - after) for each in encodings]
            answers = tuple(
                Answer(tuple(each.ids[i] for i in span), tuple(each.words[i] for i in span), text.ends_a_word)
                for each, span, text in zip(encodings, spans, texts, strict=True)
            )
            ids, blank = self._hide_answer(encodings[0].ids, spans[0], has_mask)
            places = []
            for i, span in enumerate(around_answer(sentences, row, texts[0]).spans):
                if span is None:
                    places.append([blank])
                elif self.alignment == "token_position":
                    shown = encodings[0]._replace(ids=ids)
                    places.append(self._pieces(shown, span, int(sentences.indices[row, i]), verbatim))
                else:
                    pieces = self._pieces(encodings[0], span, int(sentences.indices[row, i]), verbatim)
                    places.append(_beside_answer(pieces, spans[0], sentences.positions[i]))
            yield Tokenized(tuple(ids), places, row, blank, answers)

    def _hide_answer(self, ids: list[int], answer: range, has_mask: bool) -> tuple[list[int], int]:
        """Return what the model is shown, and the place at which it answers."""
        if has_mask:
            shown = [*ids[: answer.start], self.tokenizer.mask_token_id, *ids[answer.stop :]]
            if (count := shown.count(self.tokenizer.mask_token_id)) != 1:
                raise Misaligned(f"the model would see {count} mask tokens. Write the blank alone, and no mask token.")
            return shown, answer.start
        if answer.start > 0:
            return ids[: answer.start], answer.start - 1
        if self.openers:
            raise Misaligned("no token comes before the blank. Put a word there, or set `bos_token: auto`.")
        raise Misaligned(NOTHING_BEFORE_BLANK.format(self.name))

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


def _as_written(sentences: Sentences, row: int) -> Prompt:
    """Return a row's sentence, with its expected word if it has one."""
    if predicts(sentences):
        return around_answer(sentences, row, write_answer(sentences, row, sentences.columns["expected"][row]))
    return unchanged_prompt(sentences, row)


def _context_of_answers(lead: Encoding, encodings: list[Encoding], texts: list[Written]) -> tuple[int, int]:
    """Count the tokens before and after a blank that are the same whichever answer is written in.

    `lead` has the words before the blank alone. Where a token holds both an answer and its neighbour, as "walked"
    does in "walk___", that neighbour becomes part of every answer.
    """
    lead_ids, *own_ids = (each.ids[each.own.start : each.own.stop] for each in (lead, *encodings))
    before = min(shared_length(lead_ids, ids) for ids in own_ids)
    after = min(shared_length(own_ids[0][before:][::-1], ids[before:][::-1]) for ids in own_ids)
    for encoding, text in zip(encodings, texts, strict=True):
        end = len(text.before) + len(text.answer)
        after = min(after, sum(encoding.offsets[i][0] >= end for i in encoding.own))
    return before, after


def _beside_answer(pieces: list[int], answer: range, position: str) -> list[int]:
    """Return the places that a word's pieces have once the answer's are replaced by one mask, or cut off."""
    if any(place in answer for place in pieces):
        raise Joined(
            f"the position '{position}' shares a token with an answer, and thus has no vector of its own. "
            "Reword or remove the sentence, or leave out that position."
        )
    return [place if place < answer.start else place - len(answer) + 1 for place in pieces]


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
        text, ids, offsets, own, _ = encoding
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

    def unknown_places(self, encoding: Encoding, places: Sequence[int]) -> list[int]:
        """Return those of the places whose token is the unknown one."""
        text, ids, offsets, _, _ = encoding
        return [i for i in places if ids[i] == self.unknown and text[slice(*offsets[i])] != self.end_of_text]

    def require_known(self, encoding: Encoding, pieces: list[int], word: str) -> None:
        """Raise `Misaligned` if a word has no pieces, an unknown one, or a character that the tokenizer drops."""
        if pieces and not self.unknown_places(encoding, pieces) and not any(map(self._is_dropped, word)):
            return
        causes = [each for each in word if not self._ids(each) or self.unknown in self._ids(each)]
        cause = next((f": it cannot read {_name_character(each)}" for each in causes if not each.isspace()), "")
        raise Misaligned(f"the tokenizer has no token for {word!r}{cause}. Replace it.")

    def _require_true_offsets(self, encoding: Encoding, starts: dict[int, int], word: str) -> None:
        """Offsets slip where a tokenizer deletes characters. So the tokens before each place in `starts` must spell
        what the text spells before that place's character."""
        text, ids, _, own, _ = encoding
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
