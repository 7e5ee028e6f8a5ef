"""ELMo's bidirectional language model, through allennlp. Runs on Python 3.10, in envs/elmo.yaml."""

import re
import unicodedata
import warnings
from collections.abc import Iterator

import numpy as np
import torch

from neighborprobe.encoders.base import Batch, Context
from neighborprobe.encoders.blanks import cut_at_blanks
from neighborprobe.encoders.hardware import choose_device
from neighborprobe.errors import InputError
from neighborprobe.formats.hdf5_locks import without_file_locks
from neighborprobe.formats.sentences import Sentences, Span, word_spans

# ELMo has room for 50 characters a token, two of them markers, and allennlp silently cuts off the rest.
MAX_TOKEN_BYTES = 48

# ELMo's training text splits punctuation from words, except in abbreviations and clitics.
ABBREVIATION = re.compile(r"(\w\w?\.){2,}|[A-Z]\.|(Mrs?|Ms|Dr|Prof|St|Jr|Sr|Gen|Gov|Sen|Rep|Rev|vs)\.")
CLITIC = re.compile(r"'(s|t|d|m|re|ve|ll)")
RUN = re.compile(r"(.)\1*")


def tokenize(text: str) -> tuple[list[str], list[int]]:
    """ELMo's tokens for a sentence, and the token of each of its space-separated words."""
    spans, word_tokens = _token_spans(text)
    return [unicodedata.normalize("NFC", text[start:end]) for start, end in spans], word_tokens


def probed_tokens(sentences: Sentences, row: int) -> list[int]:
    """For each position, the last token that has any of its characters."""
    tokens = _token_spans(sentences.texts[row])[0]
    places = []
    for position, (start, end) in zip(sentences.positions, sentences.probed_spans(row), strict=True):
        touched = [place for place, token in enumerate(tokens) if max(start, token[0]) < min(end, token[1])]
        if not touched:
            raise InputError(f"{sentences.place(row)}: the position '{position}' holds no word. Correct its span.")
        places.append(touched[-1])
    return places


def _token_spans(text: str) -> tuple[list[Span], list[int]]:
    tokens: list[Span] = []
    word_tokens = []
    for chunk, (start, end) in zip(re.finditer(r"\S+", text), word_spans(text), strict=True):
        is_last = not text[chunk.end() :].strip()
        if CLITIC.fullmatch(chunk[0]):
            start = chunk.start()
        elif not is_last and ABBREVIATION.fullmatch(text[start : end + 1]):
            end += 1
        tokens += _marks(text, chunk.start(), start)
        word_tokens.append(len(tokens))
        tokens += [(start, end), *_marks(text, end, chunk.end())]
    return tokens, word_tokens


def _marks(text: str, start: int, end: int) -> list[Span]:
    """One token for each mark, or run of one mark ("...")."""
    return [run.span() for run in RUN.finditer(text, start, end)]


def _fits(token: str) -> bool:
    return len(token.encode()) <= MAX_TOKEN_BYTES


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
    """Layer 0 is the character network's output, twice over; the others join the two LSTM directions."""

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
        self.batch_size = batch_size or (256 if self.device.type == "cuda" else 64)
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
        tokenized = [tokenize(word)[0] for word in words]
        return [len(tokens) if all(map(_fits, tokens)) else 0 for tokens in tokenized]

    def merged_words(self, words: list[str]) -> list[list[str]]:
        return []

    def check(self, sentences: Sentences) -> None:
        sentences = cut_at_blanks(sentences, "ELMo")
        for row, text in enumerate(sentences.texts):
            probed_tokens(sentences, row)
            for token in tokenize(text)[0]:
                if not _fits(token):
                    raise InputError(
                        f'{sentences.place(row)}: "{token}" has {len(token.encode())} bytes, and ELMo reads '
                        f"only {MAX_TOKEN_BYTES} of a word. Shorten the word, or remove the sentence."
                    )

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        if set(layers) - set(self.layers):
            raise InputError(f"ELMo has layers {self.layers}, not {layers}. Correct the encoder's `layers`.")
        self.check(sentences)
        sentences = cut_at_blanks(sentences, "ELMo")
        tokenized = [tokenize(text)[0] for text in sentences.texts]
        by_length = np.argsort(list(map(len, tokenized)), kind="stable")
        for start in range(0, len(by_length), self.batch_size):
            rows = by_length[start : start + self.batch_size]
            states = self._states([tokenized[row] for row in rows])
            # The model puts a beginning-of-sentence token first.
            places = 1 + torch.tensor([probed_tokens(sentences, row) for row in rows])
            lines = torch.arange(len(rows))[:, None]
            yield Batch(rows, {layer: states[layer][lines, places].cpu().numpy() for layer in layers})

    @torch.no_grad()
    def _states(self, batch: list[list[str]]) -> list[torch.Tensor]:
        """Each layer's states, as (sentences, tokens + 2, width)."""
        # allennlp carries the LSTM's state from batch to batch, which makes a vector depend on earlier ones.
        self._model._elmo_lstm.reset_states()
        try:
            # On a GPU, convolutions would otherwise keep only 10 bits of each float32.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                return self._model(self._character_ids(batch).to(self.device))["activations"]
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"ELMo ran out of memory. Set the encoder's `batch_size` below {self.batch_size}."
            ) from error
