"""ELMo's bidirectional language model, through allennlp. Runs on Python 3.10, in envs/elmo.yaml."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from neighborprobe.encoders.base import Batch, Context
from neighborprobe.encoders.devices import choose_device
from neighborprobe.encoders.prompts import cut_at_blanks
from neighborprobe.errors import InputError
from neighborprobe.storage.embeddings import without_file_locks
from neighborprobe.storage.sentences import Sentences, Span, word_spans

# ELMo has room for 50 characters a token, two of them markers, and allennlp silently cuts off the rest.
MAX_TOKEN_BYTES = 48
START, END = "<S>", "</S>"  # the tokens around a sentence
# Each step of an LSTM reads 75 MB of weights, which a smaller batch spends much of its time waiting for.
BATCH_SIZE = 256
# The character network needs 0.2 MB for each token that it holds.
TOKENS_AT_ONCE = 512

# ELMo's training text splits punctuation from words, except in abbreviations and clitics.
ABBREVIATION = re.compile(r"(\w\w?\.){2,}|[A-Z]\.|(Mrs?|Ms|Dr|Prof|St|Jr|Sr|Gen|Gov|Sen|Rep|Rev|vs)\.")
CLITIC = re.compile(r"'(s|t|d|m|re|ve|ll)")
RUN = re.compile(r"(.)\1*")


def tokenize(text: str) -> list[str]:
    return _spelled(text, _token_spans(text))


def probed_tokens(sentences: Sentences, row: int) -> tuple[list[str], list[int]]:
    """Return a row's tokens, and the index of each position's last token.

    A probed word that is joined to another, as in "haven't", gets a token of its own.
    """
    text, probed = sentences.texts[row], sentences.probed_spans(row)
    tokens = [part for token in _token_spans(text) for part in _cut(text, token, probed)]
    places = []
    for position, (start, end) in zip(sentences.positions, probed, strict=True):
        touched = [place for place, token in enumerate(tokens) if max(start, token[0]) < min(end, token[1])]
        if not touched:
            raise InputError(f"{sentences.place(row)}: the position '{position}' holds no word. Correct its span.")
        places.append(touched[-1])
    return _spelled(text, tokens), places


def _cut(text: str, token: Span, probed: list[Span]) -> list[Span]:
    """Cut a token at the edges of probed words. Punctuation stays with its word, as in "Mr.", unless it is probed."""
    first, last = token
    edges = set()
    for start, end in probed:
        for edge in (start, end):
            if not first < edge < last:
                continue
            cuts_off_marks = _is_marks(text[first:edge]) or _is_marks(text[edge:last])
            if _is_marks(text[start:end]) or not cuts_off_marks:
                edges.add(edge)
    return list(pairwise([first, *sorted(edges), last]))


def _is_marks(text: str) -> bool:
    return bool(text) and all(unicodedata.category(character).startswith("P") for character in text)


def _spelled(text: str, tokens: list[Span]) -> list[str]:
    return [unicodedata.normalize("NFC", text[start:end]) for start, end in tokens]


def _token_spans(text: str) -> list[Span]:
    tokens: list[Span] = []
    for chunk, (start, end) in zip(re.finditer(r"\S+", text), word_spans(text), strict=True):
        is_last = not text[chunk.end() :].strip()
        if CLITIC.fullmatch(chunk[0]):
            start = chunk.start()
        elif not is_last and ABBREVIATION.fullmatch(text[start : end + 1]):
            end += 1
        tokens += [*_marks(text, chunk.start(), start), (start, end), *_marks(text, end, chunk.end())]
    return tokens


def _marks(text: str, start: int, end: int) -> list[Span]:
    """Return one token for each mark, or run of one mark ("...")."""
    return [run.span() for run in RUN.finditer(text, start, end)]


def _fits(token: str) -> bool:
    return len(token.encode()) <= MAX_TOKEN_BYTES


def _checked_tokens(sentences: Sentences) -> list[tuple[list[str], list[int]]]:
    """Return the `probed_tokens` of every row, and refuse a token that is too long."""
    sentences = cut_at_blanks(sentences, "ELMo")
    tokenized = [probed_tokens(sentences, row) for row in range(len(sentences))]
    for row, (tokens, _) in enumerate(tokenized):
        for token in tokens:
            if not _fits(token):
                raise InputError(
                    f'{sentences.place(row)}: "{token}" has {len(token.encode())} bytes, and ELMo reads '
                    f"only {MAX_TOKEN_BYTES} of a word. Shorten the word, or remove the sentence."
                )
    return tokenized


@torch.no_grad()
def _draw_weights(model: torch.nn.Module, seed: int) -> None:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        # The character embeddings are a bare parameter, which no layer resets.
        for parameter in model.parameters():
            parameter.normal_()
        # Children come first, so an LSTM's own scheme overrides that of its linear layers.
        model.apply(lambda module: getattr(module, "reset_parameters", lambda: None)())


class ElmoEncoder:
    """ELMo (Peters et al. 2018), from allennlp's `options` and `weights` files.

    Layer 0 is the character network's output, twice over. The others join the two LSTM directions.
    """

    context: Context = "both"
    precision = "float32"

    def __init__(
        self, options: str, weights: str, device: str, batch_size: int | None = None, random_seed: int | None = None
    ) -> None:
        with warnings.catch_warnings():
            # allennlp imports cloud clients that announce the end of Python 3.10.
            warnings.simplefilter("ignore")
            from allennlp.common.checks import ConfigurationError
            from allennlp.modules.elmo import _ElmoBiLm, batch_to_ids

        self.device = choose_device(device)
        self.batch_size = batch_size or BATCH_SIZE
        self._character_ids = batch_to_ids
        try:
            # The public Elmo class offers only learned mixtures of the layers.
            with without_file_locks():
                model = _ElmoBiLm(options, weights)
        except (OSError, KeyError, TypeError, ValueError, RuntimeError, ConfigurationError) as error:
            raise InputError(
                f"Cannot load ELMo from {options} and {weights}: {error}. "
                "`options` and `weights` must be the JSON and HDF5 files of one model."
            ) from error
        if random_seed is not None:
            _draw_weights(model, random_seed)
        self._model = model.to(self.device).eval()
        self.width: int = model.get_output_dim()
        self.layers = list(range(model.num_layers))

    def count_pieces(self, words: list[str]) -> list[int]:
        return [len(tokens) if all(map(_fits, tokens)) else 0 for tokens in map(tokenize, words)]

    def merged_words(self, words: list[str]) -> list[list[str]]:
        return []

    def check(self, sentences: Sentences) -> None:
        _checked_tokens(sentences)

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        tokenized = _checked_tokens(sentences)
        by_length = np.argsort([len(tokens) for tokens, _ in tokenized], kind="stable")
        for start in range(0, len(by_length), self.batch_size):
            rows = by_length[start : start + self.batch_size]
            states = self._states([tokenized[row][0] for row in rows])
            # The model puts a beginning-of-sentence token first.
            places = 1 + torch.tensor([tokenized[row][1] for row in rows])
            lines = torch.arange(len(rows))[:, None]
            yield Batch(rows, {layer: states[layer][lines, places].cpu().numpy() for layer in layers})

    @torch.no_grad()
    def _states(self, batch: list[list[str]]) -> list[torch.Tensor]:
        """Return each layer's states, of shape (sentences, tokens + 2, width)."""
        # allennlp carries the LSTM's state from batch to batch, which makes a vector depend on earlier ones.
        self._model._elmo_lstm.reset_states()
        try:
            # On a GPU, convolutions would otherwise keep only 10 bits of each float32.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                vectors, mask = self._token_vectors(batch)
                return [torch.cat([vectors, vectors], dim=-1), *self._model._elmo_lstm(vectors, mask)]
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"ELMo ran out of memory. Set the encoder's `batch_size` below {self.batch_size}."
            ) from error

    def _token_vectors(self, batch: list[list[str]]) -> tuple[torch.Tensor, torch.Tensor]:
        """Run the character network once for each distinct token. Return its output and a mask of the padding."""
        numbers: dict[str, int] = {}
        rows = [[numbers.setdefault(token, len(numbers)) for token in (START, *tokens, END)] for tokens in batch]
        characters = self._character_ids([list(numbers)]).to(self.device)
        # The network takes the list for a sentence, and puts markers around that too.
        vectors = torch.cat(
            [
                self._model._token_embedder(part)["token_embedding"][0, 1:-1]
                for part in characters.split(TOKENS_AT_ONCE, dim=1)
            ]
        )
        padded = pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=-1).to(self.device)
        return vectors[padded], padded >= 0
