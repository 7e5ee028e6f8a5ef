"""Messages, heads and circuits, against hooks that were written apart from the library."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from agreement import ARCHITECTURES, POSITIONS, VERBS, open_model, table, with_folds, without_fast_path
from message_hooks import MessageHooks

from neighborprobe.analysis.task import Task
from neighborprobe.config.routes import Routes
from neighborprobe.encoders import attention
from neighborprobe.encoders.embed import Embedder
from neighborprobe.errors import InputError
from neighborprobe.probe.run_files import Prober
from neighborprobe.reasons import Reason
from neighborprobe.routes import swaps, trace
from neighborprobe.routes.cases import TaskLayout
from neighborprobe.routes.pairs import matched_sources, spread_over_words
from neighborprobe.routes.probes import train_probes
from neighborprobe.routes.trace import RouteExperiment, Tracer
from neighborprobe.storage.embeddings import read_vectors
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.routes import join_routes, read_routes
from neighborprobe.storage.runs import read_run, read_weights
from neighborprobe.storage.sentences import Sentences, write_sentences
from tiny_models import SMALL, save_model

WORDS = dict(zip(POSITIONS, [0, 1, 2, 4, 5], strict=True))
PROBED_WORDS = {"det": 1, "subject": 2, "verb": 3, "object": 5}
LINEAR = {"hidden": [], "precision": "float32"}

# Loading a model and trying its short cuts takes longer than any test here.
opened = cache(open_model)


def experiment(model, sentences, /, read=("answer",), target="subject", **settings):
    settings = Routes(read=list(read), **{"messages": 5} | settings)
    return RouteExperiment(model, Task(sentences, [target]), "task", settings, LINEAR, 0)


def determiners():
    """A task without a blank, whose label even a random model passes on: the determiner. The nouns make three folds."""
    nouns = ["man", "dog", "cat", "owl", "judge", "lawyer", "me", "it", "owls", "sleep", "who", "a"]
    rows = list(itertools.product(nouns, ["saw", "left"], ["it", "the"]))
    folds = [nouns.index(row[0]) % 3 for row in rows]
    columns = {
        "split": ["train" if fold else "test" for fold in folds],
        "label": [row[2] for row in rows],
        "target_lemma": [row[0] for row in rows],
        "fold": list(map(str, folds)),
    }
    texts = [f"on {det} lawyers {verb} the {noun} here" for noun, verb, det in rows]
    return Sentences(texts, list(PROBED_WORDS), np.tile(list(PROBED_WORDS.values()), (len(rows), 1)), columns)


def weights_of(folder):
    return {"paths": {"model": str(folder)}, "model": "tiny", "revision": "1"}


def failed(record):
    return {control.control for control in record.controls if control.passed is False}


@pytest.mark.parametrize("model_type", [*ARCHITECTURES, "mistral"])
def test_messages_heads_and_circuits_equal_separate_hooks(hooked, tmp_path, model_type):
    folder = tmp_path if model_type == "mistral" else hooked(model_type).folder
    if model_type == "mistral":
        options = {"num_key_value_heads": 2, "sliding_window": 3, "intermediate_size": 32, "head_dim": 8}
        save_model(
            folder, "mistral", "bytes", transformers.AutoModelForCausalLM, SMALL | {"num_attention_heads": 4}, **options
        )
    sentences, hooks = with_folds(table().take([0, 1, 10, 11, 26, 27, 34, 35])), MessageHooks(folder, WORDS)
    (record,) = experiment(opened(folder), sentences, heads=True, messages=10).routes()
    names = {"messages_add_up", "whole_head", "full_effect"} | (set() if hooks.masked else {"later_words"})
    assert {each.control for each in record.controls if each.passed} == names and not failed(record)
    assert record.sizes == [1, 2, 3, 5, 10]
    assert (record.end, record.same_as) == (("blank", {}) if hooks.masked else ("other", {"blank": "other"}))
    assert len(record.messages) == 10 + 3 * record.heads * len(record.positions)

    # "lawyers" has several pieces. So has "cats", whose pair is a token shorter.
    embeds_places = model_type in ("bert", "roberta", "openai-gpt", "gpt2")
    assert np.isnan(record.effect[7]).all() == embeds_places == any(map(Reason.UNTRACED_UNALIGNED.is_in, record.notes))
    row = 4 if embeds_places else 7
    texts = sentences.texts[row], sentences.texts[row ^ 1]
    read = hooks.answer(sentences.columns["expected"][row], sentences.columns["foil"][row])
    assert len(hooks.encode(texts[0])[1]["other"]) > 1
    some = [*range(0, 10, 2), *range(10, len(record.messages), 7)]
    expected = [hooks.effect(*texts, [record.messages[i]], read) for i in some]
    largest = np.abs(expected).max()
    assert largest > 0.001
    np.testing.assert_allclose(record.effect[row, some], expected, atol=largest / 500)
    assert not record.effect[row, ~np.array(record.can_matter)].any()
    circuit = record.circuits[sentences.folds[row]]
    expected = [hooks.effect(*texts, circuit[:size], read) for size in (3, 10)]
    np.testing.assert_allclose(record.circuit_effect[row, [2, 4]], expected, atol=largest / 500)
    np.testing.assert_allclose(record.full[row], record.before[row] + record.before[row ^ 1], atol=2e-4)


@pytest.mark.parametrize(("model_type", "layers"), [("bert", [1, 2]), ("gpt2", "last")])
def test_a_probe_is_read_in_the_deepest_probed_layer_and_is_that_of_the_rows_fold(hooked, model_type, layers):
    folder, sentences, reads = hooked(model_type).folder, determiners(), ["subject", "verb"]
    model, hooks = open_model(folder, layers=layers), MessageHooks(folder, PROBED_WORDS)
    records = experiment(model, sentences, reads, "det", heads=True, sentences=6).routes()
    probes = train_probes(model, Task(sentences, ["det"]), "task", reads, LINEAR, 0)
    top = 2 if model_type == "bert" else 3
    for record in records:
        assert record.layers == max(message.layer for message in record.messages) == top
        assert record.probe_accuracy > 75 and record.controls and not failed(record)
        rows = np.flatnonzero(~np.isnan(record.before))
        assert sorted(sentences.folds[rows]) == [0, 0, 1, 1, 2, 2]
        row = rows[-1]
        own, rival = torch.from_numpy(probes[record.read].layers[sentences.folds[row]])[[1, 0]]

        def read(output, pieces, position=record.read, direction=own - rival):
            return output.hidden_states[top][0, pieces[position][-1]] @ direction[:-1]

        texts, some = (sentences.texts[row], sentences.texts[row - 1]), slice(0, None, 4)
        expected = [hooks.effect(*texts, [message], read) for message in record.messages[some]]
        np.testing.assert_allclose(record.effect[row, some], expected, atol=1e-3)
        expected = hooks.effect(*texts, record.circuits[sentences.folds[row]], read)
        np.testing.assert_allclose(record.circuit_effect[row, -1], expected, atol=1e-3)


def test_the_probes_are_those_that_a_study_trains(hooked, tmp_path):
    folder, path, manifest = hooked("gpt2").folder, tmp_path / "task.tsv", Manifest(tmp_path)
    write_sentences(determiners(), path)
    embedder = Embedder("encoder", {"kind": "transformers", "layers": "last"}, weights_of(folder), "cpu", "code")
    (store,) = embedder.update_stores(manifest, [path], tmp_path)
    prober = Prober("linear", LINEAR, 0, "cpu", "code", only_position="verb", kept_positions=["verb"])
    (run,) = prober.update_runs(manifest, path, store, [1], tmp_path)
    ours = train_probes(opened(folder), Task(determiners(), ["det"]), "task", ["verb"], LINEAR, 0)["verb"].layers[1]
    vectors = read_vectors(store, "verb")
    expected = read_weights(run, read_run(run), "verb").logits(vectors)
    np.testing.assert_allclose(vectors @ ours[:, :-1].T + ours[:, -1], expected, atol=1e-3)


def test_a_probe_needs_no_output_head_and_is_read_alike_beside_the_answer(hooked, tmp_path):
    sentences = determiners()
    answers = {"expected": ["is", "are"] * 24, "foil": ["are", "is"] * 24, "pair": [str(i // 2) for i in range(48)]}
    sentences = replace(
        sentences, texts=[f"{text} ___" for text in sentences.texts], columns=sentences.columns | answers
    )
    hooked("bert").model.bert.save_pretrained(tmp_path)
    hooked("bert").tokenizer.save_pretrained(tmp_path)
    (answer, probe), (no_answer, same_probe) = (
        experiment(open_model(folder, layers=[2]), sentences, ["answer", "subject"], "det", sentences=6).routes()
        for folder in (hooked("bert").folder, tmp_path)
    )
    assert answer.end == answer.positions[-1] == "blank" and answer.layers == 3 and not failed(answer)
    assert not no_answer.messages and Reason.NO_HEAD.is_in(no_answer.notes[0])
    assert probe.messages == same_probe.messages != []
    np.testing.assert_allclose(probe.effect, same_probe.effect, atol=1e-3)


def test_a_circuit_is_chosen_without_its_fold(hooked):
    model = opened(hooked("gpt_neox").folder)
    sentences = with_folds(table().take([0, 1, 8, 9, 24, 25]))
    texts = [*sentences.texts[:4], "The it off the me ___ here.", "The ran off the me ___ here."]
    first, second = (
        experiment(model, each, messages=20).messages("answer").circuits
        for each in (sentences, replace(sentences, texts=texts))
    )
    assert [one == other for one, other in zip(first, second, strict=True)] == [True, False, False]


def test_the_gradient_ranks_and_random_messages_carry_less(hooked):
    model, sentences = opened(hooked("gpt_neox").folder), table()
    record = experiment(model, sentences, messages=1000, sentences=8).messages("answer")
    # Every message that can matter is computed, and with all of them the two circuits are the same.
    assert all(record.can_matter) and record.sizes[-1] == len(record.messages) < 3 * 2 * 5 * 4
    rows = ~np.isnan(record.before)
    np.testing.assert_allclose(record.circuit_effect[rows, -1], record.full[rows], atol=2e-4)
    np.testing.assert_allclose(record.random_effect[rows, -1], record.full[rows], atol=2e-4)
    sizes = np.abs(record.effect[rows]).mean(axis=0)
    assert sizes[:10].mean() > 3 * sizes[-10:].mean()
    assert np.abs(record.circuit_effect[rows, :3]).mean() > np.abs(record.random_effect[rows, :3]).mean()


def test_an_estimate_that_rounds_to_zero_leaves_the_other_random_messages_alone(hooked, monkeypatch):
    model, sentences = opened(hooked("gpt_neox").folder), table()
    whole = experiment(model, sentences, messages=2, sentences=24).messages("answer")
    rank = trace.rank_messages
    monkeypatch.setattr(trace, "rank_messages", lambda *arguments: [each[:-1] for each in rank(*arguments)])
    shortened = experiment(model, sentences, messages=2, sentences=24).messages("answer")
    rows = ~np.isnan(whole.before)
    is_same = np.isclose(whole.random_effect[rows], shortened.random_effect[rows], rtol=1e-3, atol=1e-7).all(axis=1)
    assert is_same.mean() > 0.8


@pytest.mark.parametrize("model_type", ["bert", "llama"])
def test_answers_of_several_pieces_and_plain_passes_in_small_batches(hooked, model_type, monkeypatch):
    folder = hooked(model_type).folder
    sentences = table(verbs=VERBS | {"singular": "sleeps", "plural": "sang"}).take([0, 1, 24, 25])
    (fast,) = experiment(opened(folder), sentences, heads=True).routes()
    monkeypatch.setattr(swaps, "TOKENS_PER_CALL", 300)
    monkeypatch.setitem(swaps.TOKENS_PER_CHUNK, "cpu", 40)
    (plain,) = experiment(without_fast_path(open_model(folder)), sentences, heads=True).routes()
    assert fast.messages == plain.messages and len(fast.controls) >= 3 and not failed(fast) | failed(plain)
    for name in ("before", "full", "effect", "circuit_effect", "random_effect"):
        np.testing.assert_allclose(getattr(fast, name), getattr(plain, name), atol=3e-4)


def test_a_swap_is_not_defined_where_a_pair_lacks_one_of_its_words(hooked):
    sentences = table().take([0, 1, 24, 25, 26, 27]).without_words([(2, "prep")])
    (record,) = experiment(opened(hooked("gpt_neox").folder), sentences, heads=True, messages=1000).routes()
    has_prep = ["prep" in message[2:] for message in record.messages]
    assert (np.isnan(record.effect) == np.outer([True, True, False, False], has_prep)).all() and not failed(record)


def test_a_token_that_ends_two_positions_gets_each_message_once(hooked):
    sentences = table().take([0, 1, 24, 25, 26, 27])
    # In the last pair alone, a word stands between `other` and the blank.
    texts = [*sentences.texts[:4], *(text.replace("___", "off ___") for text in sentences.texts[4:])]
    sentences.indices[4:, -1] += 1
    record = experiment(opened(hooked("gpt_neox").folder), replace(sentences, texts=texts), messages=1000).messages(
        "answer"
    )
    assert {"other", "blank"} <= {message.receiver for message in record.circuits[0]}
    np.testing.assert_allclose(record.circuit_effect[:2, -1], record.full[:2], atol=2e-4)


def scale_values(attend):
    return lambda self, outputs: (found := attend(self, outputs))._replace(values=found.values * 1.5)


def look_ahead(attend):
    return lambda self, outputs: (found := attend(self, outputs))._replace(weights=found.weights + 1e-7)


def forget_subject(add):
    return lambda is_swapped, *rest: add(is_swapped.index_fill(3, torch.tensor([1]), 0), *rest)


@pytest.mark.parametrize(
    ("owner", "name", "damage", "controls"),
    [
        (attention._Watcher, "attention", scale_values, {"messages_add_up", "whole_head", "full_effect"}),
        (attention._Watcher, "attention", look_ahead, {"later_words"}),
        (swaps, "_sum_of", forget_subject, {"whole_head", "full_effect"}),
        (swaps, "project_heads", lambda project: lambda *given: 2 * project(*given), {"whole_head"}),
    ],
)
def test_each_control_can_fail(hooked, monkeypatch, owner, name, damage, controls):
    run = experiment(opened(hooked("gpt2").folder), table().take([0, 1, 24, 25]), messages=1)
    run.check()
    monkeypatch.setattr(owner, name, damage(getattr(owner, name)))
    assert failed(run.messages("answer")) == controls


def test_a_pair_whose_places_were_overlooked_fails_the_full_effect(hooked, monkeypatch):
    monkeypatch.setattr(TaskLayout, "is_shifted", lambda _, sources: np.zeros(len(sources), dtype=bool))
    sentences = table().take([0, 1, 32, 33])
    sentences.texts[3] = sentences.texts[3].replace("cats", "catfish")
    run = experiment(opened(hooked("gpt2").folder), sentences, messages=1)
    assert failed(run.messages("answer")) == {"full_effect"}


def test_what_cannot_be_traced_gets_a_note_before_any_swap(hooked, tmp_path):
    def only_note(run):
        (record,) = run.routes()
        assert not record.messages and np.isnan(record.before).all() and record.notes == run.check()
        return record.notes[-1]

    folder, sentences = hooked("gpt2").folder, determiners()
    model = opened(folder)
    save_model(tmp_path, "fnet", "wordpiece", transformers.AutoModelForMaskedLM, intermediate_size=32)
    assert Reason.CLOSED_ATTENTION.is_in(only_note(experiment(opened(tmp_path), table(), heads=True)))
    assert Reason.NO_ATTENTION_BELOW.is_in(
        only_note(experiment(open_model(folder, layers=[0]), sentences, ["verb"], "det"))
    )
    # A left-to-right model's first word cannot know its second.
    earlier = replace(sentences, indices=sentences.indices * [1, 1, 0, 1])
    note = only_note(experiment(model, earlier, ["verb"], "det", heads=True))
    assert Reason.PROBE_AT_CHANCE.details(note)["accuracy"] == "50.0"
    unpaired = replace(table(), columns=table().columns | {"pair": [""] * 40})
    assert Reason.NO_ROW_TO_TRACE.is_in(only_note(experiment(model, unpaired)))
    some_unpaired = table()
    some_unpaired.columns["pair"][24:26] = "", ""
    assert experiment(model, some_unpaired).check()[0].startswith("2 of 40 rows are test rows without a matched pair")
    assert Reason.READ_WORD_DIFFERS.is_in(experiment(model, sentences, ["det"], "det").check()[0])
    untrained = experiment(model, table().take([24, 25]), messages=1).messages("answer")
    assert untrained.messages and not untrained.sizes and untrained.notes == [Reason.NO_ROWS_TO_CHOOSE.note()]
    with pytest.raises(InputError, match="Did you mean 'verb'"):
        experiment(model, sentences, ["verbs"])
    with pytest.raises(InputError, match="has no expected words"):
        experiment(model, sentences)
    with pytest.raises(InputError, match="the name 'rest'"):
        experiment(model, replace(sentences, positions=["det", "rest", "verb", "object"]), ["verb"])


def test_attention_whose_weights_do_not_give_its_output_is_not_opened(hooked, monkeypatch):
    model = opened(hooked("bert").folder)
    assert attention.count_heads(model.hooked_model, model.encoder.trial.sentences[0]) == 2
    monkeypatch.setattr(attention._Watcher, "attention", scale_values(attention._Watcher.attention))
    assert attention.count_heads(model.hooked_model, model.encoder.trial.sentences[0]) is None


def test_sources_have_the_next_label_and_a_sample_has_whole_pairs_of_many_words():
    sentences = table(labels=3)
    task = Task(sentences, ["subject"])
    sources, labels = matched_sources(task), task.labels
    assert (labels[sources] == (labels + 1) % 3).all() and (task.pairs[sources] == task.pairs).all()
    kept = spread_over_words(task, np.ones(len(sentences), dtype=bool), 14, seed=0)
    assert kept.sum() == 15 and (kept[sources] == kept).all() and len(set(task.units[kept])) == 5
    # Each of three words is paired with each of three others, so three pairs can hold them all.
    pairs = table().take(range(18))
    pairs.columns["target_lemma"][:] = itertools.chain(*itertools.product("abc", "xyz"))
    kept = spread_over_words(Task(pairs, ["subject"]), np.ones(18, dtype=bool), 6, seed=0)
    assert sorted(pairs.column("target_lemma")[kept]) == list("abcxyz")


def test_a_sample_does_not_follow_the_order_of_the_table():
    # Each noun's first pair has "saw", and its second "left".
    sentences = determiners()
    verbs = np.array([text.split()[3] for text in sentences.texts])
    for columns in ({}, {"condition": verbs.tolist()}):
        task = Task(replace(sentences, columns=sentences.columns | columns), ["det"])
        kept = spread_over_words(task, task.tested, 24, seed=0)
        assert len(set(task.units[kept])) == 12 and 6 <= (verbs[kept] == "saw").sum() <= 18


def test_only_the_files_that_a_change_concerns_are_made_again(hooked, tmp_path):
    folder, path = hooked("gpt2").folder, tmp_path / "task.tsv"
    write_sentences(determiners(), path)
    weights = weights_of(folder)

    def update(**settings):
        routes = Routes(**{"read": ["verb"], "messages": 2, "sentences": 6, "heads": True} | settings)
        tracer = Tracer("tiny", {"kind": "transformers"}, weights, "cpu", "code", path, ["det"], routes, LINEAR)
        paths = tracer.update(Manifest(tmp_path), tmp_path / "routes")
        return tracer, paths, [each.stat().st_mtime_ns for each in paths]

    tracer, paths, times = update()
    (stored,), (in_memory,) = join_routes(map(read_routes, paths)), tracer.experiment.routes()
    assert (stored.messages, stored.circuits, stored.controls) == (
        in_memory.messages,
        in_memory.circuits,
        in_memory.controls,
    )
    np.testing.assert_array_equal(stored.effect, in_memory.effect)
    assert "experiment" not in vars(update()[0])
    paths[2].unlink()
    assert (np.array(update(messages=3)[2]) == times).tolist() == [False, True, False, True]
    np.testing.assert_array_equal(read_routes(paths[2]).effect, in_memory.effect[:, 10:18])
