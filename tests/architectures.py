"""The architectures that docs/models.md lists, each with the settings of a tiny model."""

PLAIN = {"intermediate_size": 32, "pad_token_id": 1}
GROUPED = PLAIN | {"num_key_value_heads": 2, "head_dim": 8}
PAIR = {
    "decoder_layers": 1,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "init_std": 0.3,
}
BIDIRECTIONAL = {
    **dict.fromkeys(["bert", "roberta", "xlm-roberta", "camembert", "mpnet", "deberta", "deberta-v2"], PLAIN),
    **dict.fromkeys(["albert", "electra", "roformer"], PLAIN | {"embedding_size": 8}),
    **dict.fromkeys(["big_bird", "fnet", "megatron-bert"], PLAIN),
    **{name: {"d_ff": 32, "d_kv": 8} for name in ("t5", "mt5")},
    **dict.fromkeys(["bart", "mbart"], PAIR),
    "convbert": PLAIN | {"embedding_size": 16},
    "distilbert": {"hidden_dim": 32},
    "longformer": PLAIN | {"attention_window": 4},
    "modernbert": PLAIN | {"local_attention": 4},
    "xlm": {},
    "xlnet": {"d_inner": 32, "d_head": 8},
}
LEFT_TO_RIGHT = {
    **{name: {} for name in ("gpt2", "openai-gpt", "bloom", "falcon", "gpt_bigcode", "mpt")},
    **dict.fromkeys(["gpt_neox", "phi", "phi3", "olmo", "biogpt"], PLAIN),
    **dict.fromkeys(["llama", "qwen2", "qwen3", "gemma"], GROUPED),
    # Windows that the trial sentences fit in, and the sentences below do not.
    **dict.fromkeys(["mistral", "gemma2", "gemma3_text"], GROUPED | {"sliding_window": 14}),
    "gpt_neo": {"num_layers": 3, "attention_types": [[["global", "local", "global"], 1]], "window_size": 40},
    "gptj": {"rotary_dim": 4},
    "mixtral": GROUPED | {"num_local_experts": 3},
    # As in OPT-350m, the last state is narrower than the others.
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 8, "do_layer_norm_before": False, "init_std": 0.3},
    "mamba": {"state_size": 4},
    "rwkv": {"rescale_every": 2},
}
ARCHITECTURES = BIDIRECTIONAL | LEFT_TO_RIGHT


def tokenizer_kind(name):
    return "bytes" if name in LEFT_TO_RIGHT else "sentencepiece" if "t5" in name else "wordpiece"
