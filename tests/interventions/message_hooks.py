"""Messages by PyTorch's own hooks, one sentence at a time. It knows each architecture, and nothing of the library."""

from contextlib import ExitStack

import torch
import transformers

BERT = ("encoder.layer", "attention.self.value", "attention.output.dense", lambda v, heads: v.unflatten(1, (heads, -1)))
GPT = ("h", "attn.c_attn", "attn.c_proj", lambda v, heads: v.unflatten(1, (3, heads, -1))[:, 2])


def shared_values(values, heads):
    """Two neighbouring heads have one set of values."""
    return values.unflatten(1, (heads // 2, -1))[:, [head // 2 for head in range(heads)]]


LLAMA = ("layers", "self_attn.v_proj", "self_attn.o_proj", shared_values)
# The blocks, the modules of the values and of the output projection, and how to take (tokens, heads, size) values.
PARTS = {
    "bert": BERT,
    "roberta": BERT,
    "modernbert": ("layers", "attn.Wqkv", "attn.Wo", GPT[3]),
    "openai-gpt": GPT,
    "gpt2": GPT,
    "gpt_neox": (
        "layers",
        "attention.query_key_value",
        "attention.dense",
        lambda v, heads: v.unflatten(1, (heads, 3, -1))[:, :, 2],
    ),
    "llama": LLAMA,
    "mistral": LLAMA,
}


class MessageHooks:
    """A message is (layer, head, sender, receiver), with the words named as in `words`: their indices in a text."""

    def __init__(self, folder, words):
        model_type = transformers.AutoConfig.from_pretrained(folder).model_type
        self.masked = "bert" in model_type
        loader = transformers.AutoModelForMaskedLM if self.masked else transformers.AutoModelForCausalLM
        self.model = loader.from_pretrained(folder, attn_implementation="eager").eval()
        self.tokenizer, self.words = transformers.AutoTokenizer.from_pretrained(folder), words
        blocks, self.value_path, self.projection_path, self.split = PARTS[model_type]
        self.blocks = self.model.base_model.get_submodule(blocks)

    def tokens(self, text):
        return self.tokenizer(text, add_special_tokens=False).input_ids

    def encode(self, text):
        """Return the ids, and the places of each sender's tokens."""
        if self.masked:
            text = text.replace("___", self.tokenizer.mask_token)
            ids = self.tokenizer(text).input_ids
        else:
            text = text.split(" ___")[0]
            ids = self.tokens(text)
        ends = [
            len(self.tokens(" ".join(text.split()[:count]))) + self.masked for count in range(len(text.split()) + 1)
        ]
        pieces = {name: list(range(ends[i], ends[i + 1])) for name, i in self.words.items() if i + 1 < len(ends)}
        rest = sorted(set(range(len(ids))).difference(*pieces.values()))
        return ids, pieces | {"rest": rest, "all": list(range(len(ids)))}

    @torch.no_grad()
    def run(self, ids, additions=()):
        """Return the output and each layer's values. An addition is a layer, a head, a place and a vector."""
        values = {}
        with ExitStack() as hooks:
            for layer, block in enumerate(self.blocks, 1):

                def keep(_, args, output, layer=layer):
                    values[layer] = self.split(output[0], self.model.config.num_attention_heads)

                def add(_, args, layer=layer):
                    outputs = args[0].clone()
                    for at, head, place, vector in additions:
                        if at == layer:
                            outputs[0, place, head * len(vector) : (head + 1) * len(vector)] += vector
                    return outputs

                hooks.enter_context(block.get_submodule(self.value_path).register_forward_hook(keep))
                hooks.enter_context(block.get_submodule(self.projection_path).register_forward_pre_hook(add))
            return self.model(torch.tensor([ids]), output_attentions=True, output_hidden_states=True), values

    def effect(self, text, source, messages, read):
        """Swap messages together, with a pass for each layer. `read` gets the output, and the places of the words."""

        def term(run, pieces, layer, head, sender, receiver):
            output, values = run
            weights = output.attentions[layer - 1][0, head, pieces[receiver][-1]]
            return weights[pieces[sender]] @ values[layer][pieces[sender], head]

        (ids, pieces), (source_ids, source_pieces) = self.encode(text), self.encode(source)
        in_source, additions = self.run(source_ids), []
        clean = current = self.run(ids)
        for layer in sorted({message[0] for message in messages}):
            for message in (each for each in messages if each[0] == layer):
                change = term(in_source, source_pieces, *message) - term(current, pieces, *message)
                additions.append((layer, message[1], pieces[message[3]][-1], change))
            current = self.run(ids, additions)
        return float(read(clean[0], pieces) - read(current[0], pieces))

    def answer(self, expected, foil):
        """Return the `read` of two answers of one piece."""
        own, rival = (self.tokens(f"the {word}")[1] for word in (expected, foil))

        def log_odds(output, pieces):
            logits = output.logits[0, pieces["blank"][0] if self.masked else -1]
            return logits[own] - logits[rival]

        return log_odds
