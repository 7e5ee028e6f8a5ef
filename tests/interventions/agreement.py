"""Small agreement tasks, tiny language models, and forward hooks that owe nothing to the library."""

import itertools
import re
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
import transformers

from neighborprobe.config.interventions import Interventions
from neighborprobe.interventions.intervene import Experiment
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.storage.sentences import Sentences
from tiny_models import save_model

POSITIONS = ["det", "subject", "prep", "other", "blank"]
VERBS = {"singular": "is", "plural": "are", "dual": "ran"}
# The words need not mean what their labels say. "cats" and "men" have several pieces.
SUBJECTS = {
    "train": [("man", "dog", "old"), ("lawyer", "judge", "who"), ("me", "men", "left")],
    "test": [("owl", "owls", "it"), ("cat", "cats", "off")],
}
SMALL_HEADS = {"intermediate_size": 32, "pad_token_id": 1}
# For each model type: the tokenizer, whether it is masked, the path of its blocks, and further settings.
ARCHITECTURES = {
    "bert": ("wordpiece", True, "bert.encoder.layer", SMALL_HEADS),
    "roberta": ("wordpiece", True, "roberta.encoder.layer", SMALL_HEADS),
    "modernbert": ("wordpiece", True, "model.layers", SMALL_HEADS | {"local_attention": 4}),
    "openai-gpt": ("bytes", False, "transformer.h", {}),
    "gpt2": ("bytes", False, "transformer.h", {}),
    "gpt_neox": ("bytes", False, "gpt_neox.layers", SMALL_HEADS),
    "llama": ("sentencepiece", False, "model.layers", SMALL_HEADS | {"num_key_value_heads": 1}),
}
# For each model type: the modules of a block whose outputs are the sites `attention` and `mlp`.
SUBLAYERS = {
    "bert": ("attention.output.dropout", "output.dropout"),
    "roberta": ("attention.output.dropout", "output.dropout"),
    "modernbert": ("attn", "mlp.Wo"),
    "openai-gpt": ("attn", "mlp.c_proj"),
    "gpt2": ("attn", "mlp.c_proj"),
    "gpt_neox": ("post_attention_dropout", "post_mlp_dropout"),
    "llama": ("self_attn", "mlp.down_proj"),
}


def table(labels=2, verbs=VERBS):
    """With two labels, each row's source is its neighbour. With three, it is the next row of its triple."""
    names = list(verbs)[:labels]
    texts, columns = [], {name: [] for name in ("split", "label", "target_lemma", "expected", "foil", "pair")}
    for split, subjects in SUBJECTS.items():
        for words, prep, other in itertools.product(subjects, ["near", "on"], ["dog", "lawyers"]):
            for i, label in enumerate(names):
                texts.append(f"The {words[i]} {prep} the {other} ___ here.")
                values = split, label, words[0], verbs[label], verbs[names[(i + 1) % labels]], words[0] + prep + other
                for column, value in zip(columns.values(), values, strict=True):
                    column.append(value)
    return Sentences(texts, POSITIONS, np.tile([0, 1, 2, 4, 5], (len(texts), 1)), columns)


def with_folds(sentences):
    """Each subject is a fold of its own."""
    lemmas = sentences.columns["target_lemma"]
    folds = [list(dict.fromkeys(reversed(lemmas))).index(lemma) for lemma in lemmas]
    columns = {"fold": list(map(str, folds)), "split": ["train" if fold else "test" for fold in folds]}
    return replace(sentences, columns=sentences.columns | columns)


def rows_of(sentences, split):
    return np.flatnonzero(sentences.column("split") == split)


def open_model(folder, device="cpu", **definition):
    return LanguageModel({"kind": "transformers", "model": str(folder), "layers": "all"} | definition, device)


def without_fast_path(model):
    model.fast_runner = None
    return model


def experiment(model, sentences, **settings):
    """`model` is a `LanguageModel`, or its folder."""
    model = model if isinstance(model, LanguageModel) else open_model(model)
    return Experiment(model, sentences, Interventions(**{"das_steps": 4} | settings), 0)


class Hooked:
    """One sentence at a time, with pieces found by counting the tokens of each longer prefix."""

    def __init__(self, folder, model_type):
        kind, self.masked, path, options = ARCHITECTURES[model_type]
        loader = transformers.AutoModelForMaskedLM if self.masked else transformers.AutoModelForCausalLM
        self.folder, self.model = folder, save_model(folder, model_type, kind, loader, **options)
        if model_type == "openai-gpt":
            # Its blocks ignore `initializer_range`, and their effects would be too small to compare.
            for weight in self.model.get_submodule(path).parameters():
                weight.data *= 10 if weight.ndim == 2 else 1
            self.model.save_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.blocks = self.model.get_submodule(path)
        self.paths = dict(zip(["residual", "attention", "mlp"], ["", *SUBLAYERS[model_type]], strict=True))
        self.embeds_places = model_type in ("bert", "roberta", "openai-gpt", "gpt2")

    def tokens(self, text):
        return self.tokenizer(text, add_special_tokens=False).input_ids

    def place(self, text, word):
        """The last piece of the word with this index. For the blank, it is where the answer is read."""
        before = re.sub(" ___.*", "", " ".join(text.split()[: word + 1]))
        return len(self.tokens(before)) - 1 + self.masked * (1 + (text.split()[word] == "___"))

    def hook(self, layer, edit, site="residual"):
        """`edit` may look at the vectors (tokens, width) of one sentence, and change them."""
        if layer == 0:
            return self.blocks[0].register_forward_pre_hook(lambda _, args: edit(args[0][0]))
        module = self.blocks[layer - 1].get_submodule(self.paths[site])
        return module.register_forward_hook(lambda _, args, out: edit((out if torch.is_tensor(out) else out[0])[0]))

    @torch.no_grad()
    def run(self, text, layer=0, edit=lambda hidden: None, following=(), site="residual"):
        """Log-probabilities from the blank on."""
        if self.masked:
            ids = self.tokenizer(text.replace("___", self.tokenizer.mask_token)).input_ids
        else:
            ids = self.tokens(text.split(" ___")[0]) + list(following)
        with self.hook(layer, edit, site):
            logits = self.model(torch.tensor([ids])).logits[0]
        return logits[self.place(text, text.split().index("___")) :].log_softmax(dim=-1)

    def vector(self, text, layer, word):
        seen = []
        self.run(text, layer, lambda hidden: seen.append(hidden[self.place(text, word)].clone()))
        return seen[0]

    def log_odds(self, sentences, row, layer=0, word=0, vector=None):
        text = sentences.texts[row]

        def edit(hidden):
            if vector is not None:
                hidden[self.place(text, word)] = vector

        answers = [self.tokens(f"the {sentences.columns[name][row]}")[1:] for name in ("expected", "foil")]

        def log_probability(pieces):
            if max(map(len, answers)) == 1:
                return float(self.run(text, layer, edit)[0, pieces[0]])
            logs = self.run(text, layer, edit, pieces)
            return float(logs[range(len(pieces)), pieces].sum() + logs[-1, self.word_ends].logsumexp(0))

        return log_probability(answers[0]) - log_probability(answers[1])

    @cached_property
    def word_ends(self):
        """The tokens of a left-to-right model that start with a space, a mark, or the first byte of a quote."""
        names = self.tokenizer.convert_ids_to_tokens(range(len(self.tokenizer)))
        if "Ġ" not in names:
            return [i for i, name in enumerate(names) if not name[0].isalnum()]
        texts = [self.tokenizer.decode([i]) for i in range(len(names))]
        marks = [names.index(name) for name in "âÂà"]
        return marks + [i for i, text in enumerate(texts) if text[0].isascii() and not text[0].isalnum()]

    def is_aligned(self, sentences, row, word, labels=2):
        """Whether the model has no position embeddings, or the word has one place in all rows of the row's pair."""
        texts = sentences.texts[row - row % labels :][:labels]
        return not self.embeds_places or len({self.place(text, word) for text in texts}) == 1

    def training_vectors(self, sentences, layer, position, labels=2):
        """The vectors of the aligned training rows, whose labels take turns."""
        word = sentences.indices[0, position]
        rows = [row for row in rows_of(sentences, "train") if self.is_aligned(sentences, row, word, labels)]
        return torch.stack([self.vector(sentences.texts[row], layer, word) for row in rows])

    def effects(self, sentences, rows, layer, change, labels=2):
        """(rows, positions). `change` gets the position's number, the row's vector and its source's."""
        found = np.empty((len(rows), len(sentences.positions)))
        for i, row in enumerate(rows):
            source, before = row - row % labels + (row + 1) % labels, self.log_odds(sentences, row)
            for j, word in enumerate(sentences.indices[row]):
                vectors = (self.vector(sentences.texts[each], layer, word) for each in (row, source))
                found[i, j] = before - self.log_odds(sentences, row, layer, word, change(j, *vectors))
                if not self.is_aligned(sentences, row, word, labels):
                    found[i, j] = np.nan
        return found
