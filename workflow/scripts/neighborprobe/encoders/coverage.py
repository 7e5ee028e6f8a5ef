"""Find a word's tokens by their offsets, and make sure that they cover that word and no other."""

import unicodedata
from functools import cache, lru_cache
from typing import Any, NamedTuple

from neighborprobe.formats.sentences import Span


class Encoding(NamedTuple):
    """A text's tokens. Those in `own` come from the text; the tokenizer added the others around them."""

    text: str
    ids: list[int]
    offsets: list[Span]
    own: range


class Misaligned(Exception):
    """Why a word has no tokens of its own, and the remedy."""


class Joined(Misaligned):
    """One token holds letters of both the word and its neighbour."""


def name_character(character: str) -> str:
    return f"{character!r} (U+{ord(character):04X} {unicodedata.name(character, 'control character').lower()})"


class WordFinder:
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
        """The places of the tokens of `span`, which may hold several words and the spaces around them."""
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

    def last_before(self, encoding: Encoding, character: int) -> list[int]:
        """The place of the last token before a span that holds nothing."""
        if not encoding.text[:character].strip():
            raise Misaligned("an empty span has no token before it. Start the sentence with a word or special token.")
        return self.pieces(encoding, (0, character))[-1:]

    def require_known(self, encoding: Encoding, pieces: list[int], word: str) -> None:
        text, ids, offsets, _ = encoding
        unknown = [i for i in pieces if ids[i] == self.unknown and text[slice(*offsets[i])] != self.end_of_text]
        if pieces and not unknown and not any(map(self._is_dropped, word)):
            return
        causes = [each for each in word if not self._ids(each) or self.unknown in self._ids(each)]
        cause = next((f": it cannot read {name_character(each)}" for each in causes if not each.isspace()), "")
        raise Misaligned(f"the tokenizer has no token for {word!r}{cause}. Replace it.")

    def _require_true_offsets(self, encoding: Encoding, starts: dict[int, int], word: str) -> None:
        """Offsets slip where a tokenizer deletes characters. So the tokens before each place in `starts` must spell
        what the text spells before that place's character."""
        text, ids, _, own = encoding
        if not (odd := self._odd_characters(text)):
            return
        for place, character in starts.items():
            if self._spell(ids[own.start : place]) != self._spell(self._ids(text[:character])):
                cause = name_character(next((each for each in odd if not self._spell(self._ids(each))), odd[0]))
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
