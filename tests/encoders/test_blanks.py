"""What each kind of encoder is shown of a table with expected words."""

import numpy as np
import pytest
import torch

from neighborprobe.analysis.results import blind_positions
from neighborprobe.encoders.alignment import Aligner
from neighborprobe.encoders.input_checks import check_vocabulary
from neighborprobe.encoders.transformer import InputEmbeddingEncoder, TransformerEncoder
from neighborprobe.encoders.word_vectors import WordVectorEncoder
from neighborprobe.errors import InputError
from neighborprobe.storage.sentences import Sentences
from tiny_models import save_model, tokenizer


def table(text, *indices, expected="is", **columns):
    columns = {name: [value] for name, value in (columns | {"expected": expected}).items() if value}
    return Sentences([text], [f"p{i}" for i in range(len(indices))], np.array([indices]), columns)


def read(own, sentences, context, **settings):
    (each,) = Aligner(own, **settings).tokenize(sentences, context)
    return " ".join(own.convert_ids_to_tokens(each.ids)), [place for (place,) in each.places], each.answer


@pytest.mark.parametrize(
    ("kind", "context", "text", "indices", "expected"),
    [
        ("wordpiece", "both", "The owls ___ here.", (1, 2, 3), ("[CLS] the owls [MASK] here . [SEP]", [2, 3, 4], 3)),
        ("wordpiece", "both", "The owls ___.", (1, 2), ("[CLS] the owls [MASK] . [SEP]", [2, 3], 3)),
        ("wordpiece", "both", "___ owls", (0, 1), ("[CLS] [MASK] owls [SEP]", [1, 2], 1)),
        ("wordpiece", "both", "The owls", (1,), ("[CLS] the owls [MASK] [SEP]", [2], 3)),
        ("wordpiece", "left", "The owls ___ here.", (0, 2), ("[CLS] the owls", [1, 2], 2)),
        ("bytes", "left", "The owls  ___.", (1, 2), ("The Ġowls", [1, 1], 1)),
        ("bytes", "left", "The owls", (0,), ("The Ġowls", [0], 1)),
        ("bytes", "left", "___ owls", (0,), ("<|endoftext|>", [0], 0)),
        ("sentencepiece", "left", "The owls ___ here.", (1,), ("▁The ▁owls", [1], 1)),
        ("sentencepiece", "both", "The owls ___ here.", (1, 2), ("▁The ▁owls </s>", [1, 1], None)),
    ],
)
def test_tokens_places_and_answer(kind, context, text, indices, expected):
    assert read(tokenizer(kind), table(text, *indices), context) == expected


def test_the_space_before_a_mask_is_no_token():
    own = tokenizer("bytes", mask_token="<mask>")
    assert read(own, table("The owls ___ here", 3), "both") == ("The Ġowls <mask> Ġhere", [3], 2)


def test_a_mask_stands_among_the_sentence_s_own_tokens():
    """Tokenized around a written mask, the full stop would start a word, and get a space."""
    own = tokenizer("sentencepiece", mask_token="<mask>")
    assert read(own, table("The owls saw ___.", 1, expected="me"), "both")[0] == "▁The ▁owls ▁saw <mask> . </s>"


def test_a_token_that_holds_an_answer_and_its_neighbour_is_masked_whole():
    own, sentences = tokenizer("wordpiece"), table("The owl___ ran", 0, 2, expected="s", foil="y")
    (each,) = Aligner(own).tokenize(sentences)
    assert [own.convert_ids_to_tokens(answer.pieces) for answer in each.answers] == [["owls"], ["owl", "##y"]]
    assert read(own, sentences, "both") == ("[CLS] the [MASK] ran [SEP]", [1, 3], 2)
    with pytest.raises(InputError, match=r"row 2 .* holds more than 'owl'"):
        read(own, table("The owl___ ran", 1, expected="s", p0_span="4:7"), "both")


def test_a_first_blank_gets_the_config_s_first_token_unless_that_is_forbidden():
    own, sentences = tokenizer("sentencepiece"), table("___ owls", 0)
    assert read(own, sentences, "left", config_bos=0)[0] == "<s>"
    assert read(own, table("The ___", 0), "left", config_bos=0)[0] == "▁The"
    with pytest.raises(InputError, match="set `bos_token: auto`"):
        read(own, sentences, "left", config_bos=0, bos_token=False)


def test_without_expected_words_underscores_are_text():
    found = read(tokenizer("wordpiece"), table("The ___ here", 1, 2, expected=None), "both")
    assert found == ("[CLS] the _ _ _ here [SEP]", [4, 5], None)


@pytest.mark.parametrize(
    ("kind", "context", "text", "index", "message"),
    [
        ("bytes", "left", "The owls ___ here.", 3, "'p0' comes after the blank, and a left-to-right model"),
        ("sentencepiece", "left", "___ owls", 0, "no token comes before the blank, and .* no beginning-of-sequence"),
        ("sentencepiece", "both", "The owls ___ here.", 3, "after the blank, and a model without a mask token"),
        ("sentencepiece", "both", "___ here.", 0, "is the blank, and a model without a mask token has no vector"),
        ("sentencepiece", "none", "___ owls.", 0, "no token comes before the blank, and .* no beginning-of-sequence"),
        ("wordpiece", "both", "The ___ ___", 0, "has 2 blanks"),
        ("wordpiece", "both", "The [MASK] is", 0, "2 mask tokens"),
    ],
)
def test_what_cannot_be_read_is_refused(kind, context, text, index, message):
    with pytest.raises(InputError, match=f"row 2 .*{message}"):
        read(tokenizer(kind), table(text, index), context)


def test_a_span_may_not_hold_both_the_blank_and_a_word():
    with pytest.raises(InputError, match="both the blank and a word"):
        read(tokenizer("wordpiece"), table("The owls ___", 0, p0_span="4:12"), "both")


def test_verbatim_regions(caplog):
    spans = {"p0_span": "0:13", "p1_span": "13:16", "p2_span": "16:16", "p3_span": "16:25"}
    sentences = table("<|endoftext|>The old owls", 0, 0, 0, 0, expected=" is", verbatim="true", **spans)
    found = read(tokenizer("bytes"), sentences, "left", bos_token=True)
    assert found == ("<|endoftext|> The Ġold Ġowls", [0, 1, 1, 3], 3)
    assert read(tokenizer("wordpiece"), table("The owls", 1, expected=" is", verbatim="true"), "left") == (
        "the owls",
        [1],
        1,
    )
    assert not caplog.text


def test_another_model_s_first_token_gives_way_to_the_model_s_own():
    sentences = table(
        "<|endoftext|>The owls", 0, 0, 1, expected=" is", verbatim="true", p0_span="0:13", p1_span="13:16"
    )
    assert read(tokenizer("wordpiece"), sentences, "both") == ("[CLS] the owls [MASK] [SEP]", [0, 1, 2], 3)
    with pytest.raises(InputError, match="no special token to stand there"):
        read(tokenizer("sentencepiece"), sentences, "left")
    with pytest.raises(InputError, match="another model's special token"):
        read(tokenizer("wordpiece"), table("The owls <|endoftext|>", 1, verbatim="true"), "both")


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("bytes", "The owls", ("<|endoftext|> The Ġowls", [2], 2)),
        ("bytes", "<|endoftext|>The owls", ("<|endoftext|> The Ġowls", [2], 2)),
        ("wordpiece", "The owls", ("[CLS] the owls", [2], 2)),
    ],
)
def test_the_beginning_of_sequence_token_comes_once(kind, text, expected):
    assert read(tokenizer(kind), table(text, 1), "left", bos_token=True) == expected
    with pytest.raises(InputError, match="no beginning-of-sequence token"):
        Aligner(tokenizer("sentencepiece"), bos_token=True)


@pytest.mark.parametrize(
    ("model_type", "kind", "shown", "places"),
    [("bert", "wordpiece", "The owls [MASK] here.", [1, 3]), ("gpt2", "bytes", "The owls", [0, 1])],
)
def test_vectors_come_from_what_the_model_is_shown(tmp_path, model_type, kind, shown, places):
    model = save_model(tmp_path, model_type, kind)
    (batch,) = TransformerEncoder(str(tmp_path), device="cpu").embed(table("The owls ___ here.", 0, 2), [3])
    states = model(torch.tensor([tokenizer(kind)(shown).input_ids])).last_hidden_state
    np.testing.assert_allclose(batch.vectors[3], states[:, places].detach(), atol=1e-4)


def test_context_free_encoders_embed_the_words_around_the_blank(tmp_path, caplog):
    save_model(tmp_path, "bert", "wordpiece")
    (tmp_path / "vectors.txt").write_text("owls 1.0\nhere 2.0\n___ 3.0\nthe 4.0\n")
    (tmp_path / "forms.tsv").write_text("file\trow\tform\n")
    for encoder in (InputEmbeddingEncoder(str(tmp_path)), WordVectorEncoder(str(tmp_path / "vectors.txt"))):
        sentences = table("The owls ___, here.", 1, 3)
        (found,), (plain,) = (encoder.embed(each, [0]) for each in (sentences, table("owls here", 0, 1, expected=None)))
        assert (found.vectors[0] == plain.vectors[0]).all()
        check_vocabulary("static", encoder, tmp_path / "forms.tsv", [sentences], str(tmp_path / "record.tsv"))
        assert "owls" in (record := (tmp_path / "record.tsv").read_text()) and "___" not in record
        caplog.clear()
        (at_blank,) = encoder.embed(table("The owls ___ here.", 2, 3, p0_span="9:12"), [0])
        assert (at_blank.vectors[0] == plain.vectors[0]).all() and "gives the word before it" in caplog.text


@pytest.mark.parametrize(
    ("kind", "text", "token"),
    [("wordpiece", "___ owls", "[CLS]"), ("bytes", "___ owls", "<|endoftext|>"), ("wordpiece", "日本___ owls", "本")],
)
def test_the_baseline_of_real_text_reads_a_blank_that_follows_no_word(kind, text, token):
    tokens, places, _ = read(tokenizer(kind), table(text, 0, 1), "none")
    assert [tokens.split()[place].lstrip("Ġ") for place in places] == [token, "owls"]


def test_a_blank_after_the_target_is_no_control_cell():
    sentences = table("The owls ___ here.", 0, 1, 2, 3)
    assert blind_positions(sentences, "none", ["p1"]) == ["p0", "p3"]
