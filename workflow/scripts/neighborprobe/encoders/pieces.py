"""From a sentence table to token ids, and the places of each probed word's pieces and of the answer."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, cast

from neighborprobe.encoders import blanks
from neighborprobe.encoders.base import Context
from neighborprobe.encoders.coverage import Encoding, Joined, Misaligned, WordFinder
from neighborprobe.errors import InputError
from neighborprobe.formats.letter_case import fold_case
from neighborprobe.formats.sentences import Sentences, Span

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


class Aligner:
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
        self.unknown, self.spaces = self.finder.unknown, self.finder.spaces
        openers = [each for each in (tokenizer.bos_token_id, tokenizer.cls_token_id) if each is not None]
        if bos_token and not openers:
            raise InputError(f"{self.name} has no beginning-of-sequence token. Remove `bos_token` from its definition.")
        self.openers = openers if bos_token else []

    def tokenize(self, sentences: Sentences, context: Context = "both") -> list[Tokenized]:
        """`context` is the model's. It decides how a table with expected words is read, and matters for no other."""
        prompts, reading = self._prompts(sentences, context), self._reading(sentences, context)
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
        """The row and position of each probed word that shares a token with its neighbour, as "lot" may in "alot"."""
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
        """The length of another model's special token at the start of a text, such as CausalGym's <|endoftext|>."""
        found = WRITTEN_TOKEN.match(text)
        return found.end() if found and found[0] not in self.added_tokens else 0

    def answer_places(self, sentences: Sentences, tokenized: list[Tokenized], context: Context) -> list[int | None]:
        """Where each row's expected word is predicted: at the mask, or at the last token before the blank."""
        reading = self._reading(sentences, context)
        return [self._answer(list(each.ids), reading) for each in tokenized]

    def piece_ids(self, words: list[str]) -> list[tuple[int, ...]]:
        """The tokens of each word after another word; none if it cannot be read."""
        found = []
        for encoding in self.encode([f"a {word}" for word in words]):
            try:
                found.append(tuple(encoding.ids[i] for i in self.finder.pieces(encoding, (2, len(encoding.text)))))
            except Misaligned:
                found.append(())
        return found

    def merged_words(self, words: list[str]) -> list[list[str]]:
        spellings: dict[tuple[int, ...], dict[str, str]] = defaultdict(dict)
        for word, ids in zip(words, self.piece_ids(words), strict=True):
            spellings[ids][fold_case(word)] = word
        return [sorted(same.values()) for ids, same in spellings.items() if ids and len(same) > 1]

    def encode(self, texts: list[str], verbatim: bool = False) -> Iterator[Encoding]:
        """Each text's tokens, with the special ones that the settings ask for unless it is `verbatim`.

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

    def _reading(self, sentences: Sentences, context: Context) -> Reading:
        if not blanks.predicts(sentences):
            return None
        if context == "left":
            return "next"
        return "mask" if context == "both" and self.tokenizer.mask_token_id is not None else None

    def _prompts(self, sentences: Sentences, context: Context) -> list[blanks.Prompt]:
        """What the model is shown of each row."""
        rows, reading = range(len(sentences)), self._reading(sentences, context)
        if reading == "next":
            return [blanks.up_to_blank(sentences, row, "a left-to-right model") for row in rows]
        if reading == "mask":
            return [blanks.masked(sentences, row, self.tokenizer.mask_token) for row in rows]
        if context == "both":
            sentences = blanks.cut_at_blanks(sentences, "a model without a mask token")
        sentences = blanks.words_for_blanks(sentences, "a table of input embeddings")
        return [blanks.as_written(sentences, row) for row in rows]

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
        return Tokenized(tuple(ids), places, row)

    def _answer(self, ids: list[int], reading: Reading) -> int | None:
        if reading == "mask":
            if (count := ids.count(self.tokenizer.mask_token_id)) != 1:
                raise Misaligned(f"the model would see {count} mask tokens. Write the blank alone, and no mask token.")
            return ids.index(self.tokenizer.mask_token_id)
        if reading == "next" and not ids:
            raise Misaligned("no token comes before the blank. Put a word there, or set the encoder's `bos_token`.")
        return len(ids) - 1 if reading else None

    def _pieces(self, encoding: Encoding, span: Span, index: int, verbatim: bool) -> list[int]:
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
            return self.finder.last_before(encoding, span[0])
        return self.finder.pieces(encoding, span)[POOLINGS[self.pooling]]
