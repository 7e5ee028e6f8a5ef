"""Answers, whole sentences and regions, against plain passes of one sequence at a time."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from agreement import VERBS, experiment, open_model, rows_of, table, without_fast_path

from benchmarks import interventions as benchmark
from neighborprobe.config.datasets import Dataset
from neighborprobe.encoders.input_checks import screen_rows
from neighborprobe.errors import InputError
from neighborprobe.interventions import whole_texts
from neighborprobe.reasons import Reason
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.formulas import verdicts
from neighborprobe.stimuli.tallies import AFTER_BLANK, readable_part
from neighborprobe.storage.sentences import Sentences, Suite, read_unreadable, write_unreadable

PAIRS = [
    ("The owls sleep here.", "The owls sleeps here."),
    ("The lawyers who left are here.", "The lawyers who left is here."),
    ("a cat ran", "The cats ran"),
    ("The owls sleep here.", "The owl sleep here."),
]


def without_positions(texts, **columns):
    columns = {"split": ["test"] * len(texts)} | {name: list(cells) for name, cells in columns.items()}
    return Sentences(list(texts), [], np.zeros((len(texts), 0), dtype=np.int64), columns)


def blanks(*rows):
    texts, expected, foils = zip(*rows, strict=True)
    return without_positions(texts, expected=expected, foil=foils, label=expected, pair=[""] * len(rows))


def pairs(rows):
    good, bad = zip(*rows, strict=True)
    return without_positions(good, sentence_bad=bad)


def suite(regions, metric="sum"):
    text = " ".join(filter(None, regions))
    spans = " ".join(f"{text.index(region)}:{text.index(region) + len(region)}" for region in regions)
    cells = Suite("suite", dict(enumerate(regions, 1)), [], metric).cells()
    return without_positions([text], region_spans=[spans], **{name: [cell] for name, cell in cells.items()})


def behavior(model, sentences, **definition):
    return experiment(open_model(model.folder, **definition), sentences).behavior()


@torch.no_grad()
def logs_of(model, ids):
    return model.model(torch.tensor([ids])).logits[0].log_softmax(dim=-1)


def left_to_right(model, text, bos=True):
    """The log-probability of each token that has one before it."""
    ids = [model.tokenizer.bos_token_id] * bos + model.tokens(text)
    return logs_of(model, ids)[range(len(ids) - 1), ids[1:]].numpy()


def masked_inputs(model, text, later_pieces=True, span=(0, math.inf)):
    """For each token in a span of characters: the input with its mask, its place and the token."""
    encoded = model.tokenizer(text, return_offsets_mapping=True)
    ids, words = encoded.input_ids, encoded.word_ids()
    for place, (start, _) in enumerate(encoded.offset_mapping):
        if words[place] is not None and span[0] <= start < span[1]:
            hidden = [i == place or (later_pieces and i > place and words[i] == words[place]) for i in range(len(ids))]
            yield np.where(hidden, model.tokenizer.mask_token_id, ids).tolist(), place, ids[place]


def answer_inputs(model, text, answer, later_pieces=True):
    start = text.index("___")
    return masked_inputs(model, text.replace("___", answer), later_pieces, (start, start + len(answer)))


def total(model, inputs):
    return sum(float(logs_of(model, ids)[place, token]) for ids, place, token in inputs)


# Answers at a blank


@pytest.mark.parametrize(
    ("text", "answers", "written", "has_end"),
    [
        ("The owls ___ here.", ("sleep", "sleeps"), ("The owls sleep", "The owls sleeps"), True),
        ("The man left ___ it ran.", (",", "on"), ("The man left,", "The man left on"), False),
        ("The man saw it", ("'s", "is"), ("The man saw it's", "The man saw it is"), True),
        ("The owl___ ran.", ("s", "y"), ("The owls", "The owly"), True),
        ("日本", ("日", "本本"), ("日本日", "日本本本"), False),
        ("日本___。", ("日", "本本"), ("日本日", "日本本本"), False),
        ("日本 ___ 。", ("日", "本本"), ("日本 日", "日本 本本"), True),
    ],
)
def test_a_left_to_right_model_scores_the_text_as_written(hooked, text, answers, written, has_end):
    model = hooked("gpt2")
    scores = [
        left_to_right(model, each, bos=False).sum()
        + has_end * float(logs_of(model, model.tokens(each))[-1, model.word_ends].logsumexp(0))
        for each in written
    ]
    assert behavior(model, blanks((text, *answers))).log_odds == pytest.approx(scores[0] - scores[1], abs=2e-4)


@pytest.mark.parametrize("kind", ["word_l2r", "original"])
def test_a_masked_model_scores_each_piece_and_masks_nothing_outside_the_answer(hooked, kind):
    model = hooked("bert")
    rows = [("The owls ___ here.", "sleep", "sleeps"), ("The ___ left.", "old cats", "dogs"), ("日___本", "本", "日日")]
    expected = [
        total(model, answer_inputs(model, text, own, kind == "word_l2r"))
        - total(model, answer_inputs(model, text, foil, kind == "word_l2r"))
        for text, own, foil in rows
    ]
    assert behavior(model, blanks(*rows), pseudo_likelihood=kind).log_odds == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("labels", [2, 3])
def test_a_swap_changes_every_input_of_a_masked_answer_of_several_pieces(hooked, labels):
    model, sentences = hooked("bert"), table(labels, VERBS | {"singular": "sleeps", "plural": "ate"})
    # The last position follows the blank, and so moves with the answer's length.
    sentences = replace(sentences, indices=sentences.indices + np.array([0, 0, 0, 1, 1]))
    row = rows_of(sentences, "test")[0]
    text, source = sentences.texts[row : row + 2]

    def score(answer, layer, j):
        value = 0
        inputs = zip(answer_inputs(model, text, answer), answer_inputs(model, source, answer), strict=True)
        for (ids, place, token), (source_ids, _, _) in inputs:
            at, seen = [1, 2, 3, place, len(ids) - 3][j], []
            block = model.blocks[layer - 1]
            with block.register_forward_hook(lambda _, x, y, seen=seen, at=at: seen.append(y[0, at])):
                logs_of(model, source_ids)
            with block.register_forward_hook(lambda _, x, y, seen=seen, at=at: y.__setitem__((0, at), seen[0])):
                value += float(logs_of(model, ids)[place, token])
        return value

    before = total(model, answer_inputs(model, text, "sleeps")) - total(model, answer_inputs(model, text, "ate"))
    expected = [[before - score("sleeps", n, j) + score("ate", n, j) for j in range(5)] for n in (1, 3)]
    assert np.abs(expected[0]).min() > 1e-3
    for language_model in (open_model(model.folder), without_fast_path(open_model(model.folder))):
        run = experiment(language_model, sentences)
        found = list(run.effects(["whole"], [1, 3]))
        np.testing.assert_allclose([each.effect[0] for each in found], expected, atol=2e-4)
        np.testing.assert_allclose(found[0].before, run.behavior().log_odds[sentences.tested], atol=1e-5)
        assert found[1].can_matter[0].tolist() == [False, False, False, True, False]
        assert all(control.passed for control in run.controls().controls)
    assert all(np.isfinite(each.effect[0]).all() for each in run.effects(["das", "erase"], [1]))


def test_a_cue_after_the_blank_gives_a_left_to_right_model_no_score(hooked):
    sentences = blanks(("Who ___ the owl?", "is", "are"), ("Who ___ the owls?", "are", "is"), ("It ___.", "is", "are"))
    found = behavior(hooked("gpt2"), sentences)
    assert np.isnan(found.log_odds).tolist() == [True, True, False]
    assert found.notes[0].startswith("2 of 3 rows") and Reason.CUE_AFTER_BLANK.is_in(found.notes[0])
    assert np.isfinite(behavior(hooked("bert"), sentences).log_odds).all()


def test_a_masked_model_gets_no_score_for_a_prefix(hooked):
    found = behavior(hooked("bert"), blanks(("The owls", "are", "is"), ("The owls ___ here.", "are", "is")))
    assert np.isnan(found.log_odds).tolist() == [True, False] and found.unscored == [Reason.ONLY_A_PREFIX.note(), ""]


def test_a_row_that_lacks_a_position_is_scored_and_erased_at_the_others(hooked):
    model, sentences = hooked("gpt_neox"), table().without_words([(24, "prep")])
    run = experiment(model.folder, sentences)
    assert run.behavior().log_odds[24] == pytest.approx(model.log_odds(sentences, 24), abs=2e-4)
    (effects,) = run.effects(["erase"], [1])
    assert np.argwhere(np.isnan(effects.effect)).tolist() == [[0, 2]]


def test_screening_counts_the_words_that_a_left_to_right_model_never_reaches(hooked, tmp_path):
    sentences = table()
    sentences.indices[0, 1] = sentences.indices[2, 2] = 6
    assert not any(screen_rows("bert", open_model(hooked("bert").folder).encoder, sentences, skip_unreadable=False))
    model = open_model(hooked("gpt2").folder)
    write_unreadable(tmp_path / "rows.json", screen_rows("gpt2", model.encoder, sentences, skip_unreadable=False))
    part, tally = readable_part("task", sentences, "subject", read_unreadable([tmp_path / "rows.json"]))
    assert tally.counts["dropped", AFTER_BLANK.format("its target")] == 1
    assert tally.counts["missing", AFTER_BLANK.format("prep")] == 1
    assert len(part) == 38 and np.isfinite(experiment(model, part).behavior().log_odds).all()


# Whole sentences and regions


@pytest.mark.parametrize(
    ("model_type", "definition"),
    [
        ("gpt2", {}),
        ("gpt2", {"bos_token": False}),
        ("openai-gpt", {"batch_size": 2}),
        ("bert", {"batch_size": 5}),
        ("modernbert", {"pseudo_likelihood": "original"}),
    ],
)
def test_whole_sentences_get_their_log_probabilities_on_both_paths(hooked, model_type, definition):
    model = hooked(model_type)

    def score(text):
        if model.masked:
            return total(model, masked_inputs(model, text, "pseudo_likelihood" not in definition))
        return left_to_right(model, text, "bos_token" not in definition).sum()

    expected = np.array([[score(text) for text in pair] for pair in PAIRS])
    fast, plain = open_model(model.folder, **definition), without_fast_path(open_model(model.folder, **definition))
    assert fast.fast_runner
    for language_model in (fast, plain):
        found = experiment(language_model, pairs(PAIRS)).behavior()
        np.testing.assert_allclose(found.log_probabilities, expected, atol=5e-4)
        np.testing.assert_allclose(found.log_odds, expected[:, 0] - expected[:, 1], atol=5e-4)
        assert [Reason.FIRST_TOKEN_DIFFERS.is_in(note) for note in found.notes] == [True] * ("bos_token" in definition)


def test_no_more_than_a_chunk_is_scored_at_once_and_a_shared_prefix_only_once(hooked, monkeypatch):
    model, sentences = open_model(hooked("gpt2").folder), pairs(PAIRS)
    runner, computed, asked = model.runner(), [], []
    with model.hooked_model.blocks[1].mlp.c_fc.register_forward_hook(lambda _, x, y: computed.append(y.shape[1])):
        expected = experiment(model, sentences).behavior().log_odds
    tokens = [hooked("gpt2").tokens(text) for pair in PAIRS for text in pair]
    assert sum(computed) == len({tuple(ids[:end]) for ids in tokens for end in range(len(ids))})
    score = runner.score
    monkeypatch.setattr(runner, "score", lambda questions: asked.append(len(questions)) or score(questions))
    monkeypatch.setitem(whole_texts.TOKENS_PER_CHUNK, "causal", 1)
    assert experiment(model, sentences).behavior().log_odds == pytest.approx(expected, abs=2e-4)
    assert asked == [1] * 7


def test_pairs_that_the_tokenizer_cannot_tell_apart_are_counted(hooked):
    found = behavior(hooked("bert"), pairs([("a cat", "A cat"), ("a №", "a cat"), ("№ is", "№ are")]))
    assert found.unscored == [Reason.SAME_SENTENCES.note(), Reason.UNKNOWN_WORD.note(), ""]
    assert np.isnan(found.log_odds).tolist() == [True, True, False] and len(found.notes) == 2


def test_a_long_sentence_is_refused_with_its_place_or_skipped(hooked):
    model = open_model(hooked("bert").folder)
    sentences = pairs([PAIRS[0], ("a cat", "cat " * 600)])
    sentences.columns["origin"] = ["cats.jsonl, row 1", "cats.jsonl, row 2"]
    for work in (lambda: model.encoder.check(sentences), experiment(model, sentences).behavior):
        with pytest.raises(InputError, match=r"^cats.jsonl, row 2 .* has 602 tokens, and the model reads 512"):
            work()
    assert list(screen_rows("bert", model.encoder, sentences, skip_unreadable=True).rows) == [1]


def test_a_region_has_the_surprisal_of_its_tokens_and_of_the_space_before_them(hooked):
    model, regions = hooked("gpt2"), ["The owls", "", "zap", "here ."]
    bits = -left_to_right(model, "The owls zap here .") / math.log(2)
    first, second, third = np.split(bits, [2, len(model.tokens("The owls zap"))])
    found = behavior(model, suite(regions))
    assert found.surprisal[0] == pytest.approx([first.sum(), 0, second.sum(), third.sum()], abs=5e-4)
    np.testing.assert_allclose(
        behavior(model, suite(regions, "max")).surprisal[0], [first.max(), np.nan, second.max(), third.max()], atol=5e-4
    )
    (note,) = behavior(model, suite(regions), bos_token=False).notes
    assert Reason.FIRST_TOKEN_UNSCORED.is_in(note) and not found.notes
    masked = behavior(hooked("bert"), suite(regions))
    assert np.isnan(masked.surprisal).all() and Reason.MASKED_SUITE.is_in(masked.notes[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt2", "bert"])
def test_real_models_get_the_scores_of_another_implementation(shared, name):
    model = benchmark.open_model(name, "cpu")
    for file, make in (("blanks", lambda rows: blanks(*rows)), ("sentences", pairs)):
        theirs = pd.read_csv(shared / f"scores/{file}.tsv", sep="\t", index_col="model").loc[benchmark.MODELS[name][0]]
        found = experiment(model, make(theirs.iloc[:, :-1].to_numpy())).behavior()
        assert found.log_odds == pytest.approx(theirs.log_odds.to_numpy(), abs=0.01)
    if name == "gpt2":
        model.encoder.aligner.bos_token = False
        suites = load_dataset(Dataset(file=str(shared / "syntaxgym/*.json")))
        found = pd.DataFrame(verdicts(suites, experiment(model, suites).behavior().surprisal))
        ours = found.groupby(["suite", "item"], sort=False).correct.all()
        published = pd.read_csv(shared / "syntaxgym/published.tsv", sep="\t").sort_values(["suite", "item"])
        assert {name: ours[name].tolist() for name in set(found.suite)} == {
            name: own.correct.tolist() for name, own in published.groupby("suite")
        }
