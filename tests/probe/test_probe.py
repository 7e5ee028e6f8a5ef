"""The probe trainer, on synthetic vectors whose answer is known."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pytest
import torch

from neighborprobe.encoders import torch_internals
from neighborprobe.probe import schedules
from neighborprobe.probe.inputs import ROUNDING, distinct_rows, every_row, find_axes
from neighborprobe.probe.network import Networks
from neighborprobe.probe.schedules import BATCH, GENTLE, WIDE, AdaptiveRate, _thin
from neighborprobe.probe.training import SCHEDULES, Probes, ProbeSettings, Trainer

TRAIN = 480


@pytest.fixture(autouse=True)
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def planted(classes: int = 2, width: int = 16, rows: int = 2 * TRAIN) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % classes
    centres = rng.normal(size=(classes, width)) * 6 / width**0.5
    return (centres[labels] + rng.normal(size=(rows, width))).astype(np.float32), labels


def train(vectors, labels, classes=None, hidden=(128,), seeds=(0,), recipe=None, group_size=None, **settings) -> Probes:
    classes = classes or int(labels.max()) + 1
    trainer = Trainer(vectors[:TRAIN], labels[:TRAIN], classes, ProbeSettings(hidden, **settings), recipe)
    return trainer.train(seeds, group_size)


def held_out_accuracy(vectors: np.ndarray, labels: np.ndarray, **options) -> float:
    return (train(vectors, labels, **options).predict(vectors[TRAIN:]) == labels[TRAIN:]).mean()


@pytest.mark.parametrize("hidden", [(), (1024,), (20, 20, 20), (1024, 1024, 1024)], ids=str)
def test_each_architecture_finds_a_planted_signal(hidden):
    assert held_out_accuracy(*planted(), hidden=hidden) > 0.97


@pytest.mark.parametrize(
    "options", [{"schedule": "minibatch"}, {"relu_on_logits": True}, {"precision": "bfloat16"}], ids=str
)
def test_each_option_finds_a_planted_signal(options):
    assert held_out_accuracy(*planted(), **options) > 0.97


def test_thirty_classes_are_told_apart():
    assert held_out_accuracy(*planted(classes=30, width=32), hidden=(1024,)) > 0.95


def test_shuffled_labels_are_at_chance():
    vectors, labels = planted()
    assert held_out_accuracy(vectors, np.random.default_rng(1).permutation(labels)) == pytest.approx(0.5, abs=0.07)


def test_only_a_hidden_layer_finds_an_exclusive_or():
    vectors = np.random.default_rng(0).normal(size=(2 * TRAIN, 4)).astype(np.float32)
    labels = (vectors[:, 0] * vectors[:, 1] > 0).astype(int)
    assert held_out_accuracy(vectors, labels, hidden=(1024,)) > 0.9
    assert held_out_accuracy(vectors, labels, hidden=()) < 0.65


def hidden_relation(rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The label says whether two features agree. Each is one direction among many of noise."""
    rng = np.random.default_rng(0)
    features = rng.choice([-1, 1], size=(rows, 2))
    vectors = np.pad(features, [(0, 0), (0, width - 2)]) + 0.3 * rng.normal(size=(rows, width))
    return vectors.astype(np.float32), (features[:, 0] == features[:, 1]).astype(int)


def test_a_relation_in_wide_vectors_is_found_rather_than_memorised(monkeypatch):
    vectors, labels = hidden_relation(2 * TRAIN, 64)
    reference = held_out_accuracy(vectors, labels, schedule="authors")
    assert held_out_accuracy(vectors, labels) > reference - 0.015 > 0.9
    monkeypatch.setattr(schedules, "FEWEST_HELD_OUT", TRAIN)
    assert held_out_accuracy(vectors, labels) < reference - 0.1


@pytest.mark.parametrize(("data", "recipe"), [(hidden_relation(TRAIN, 64), GENTLE), (planted(rows=TRAIN), WIDE)])
def test_a_narrow_pilot_chooses_as_the_probes_own_network_does(data, recipe):
    trainers = [Trainer(*data, 2, ProbeSettings([512]), is_one_of_folds=folded) for folded in (False, True)]
    assert [trainer.recipe for trainer in trainers] == [recipe, recipe]
    alone, in_fold = (trainer.train([0]).predict(data[0]) for trainer in trainers)
    assert (alone == in_fold).mean() > 0.99


def test_later_runs_reuse_the_pilots_choice_and_get_the_same_probe(monkeypatch):
    vectors, labels = hidden_relation(2 * TRAIN, 64)
    first = train(vectors, labels)
    monkeypatch.setattr(schedules, "FEWEST_HELD_OUT", TRAIN)
    later = train(vectors, labels, recipe=first.recipe)
    assert first.recipe == GENTLE
    np.testing.assert_array_equal(later.log_probabilities(vectors), first.log_probabilities(vectors))


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_fast_recipe_stays_unless_the_slow_one_wins(shuffled):
    vectors, labels = planted()
    labels = np.random.default_rng(1).permutation(labels) if shuffled else labels
    examples = every_row(torch.tensor(vectors), torch.tensor(labels), 2)
    assert schedules.prepare_examples(examples, [128]).recipe == WIDE


@pytest.mark.parametrize(("missed", "recipe"), [(4, WIDE), (5, GENTLE)])
def test_the_slow_recipe_is_tried_only_if_it_can_win(monkeypatch, missed, recipe):
    tried = []

    def hits(prepared, hidden, kept, held_out):
        tried.append(prepared.recipe)
        return (torch.arange(len(held_out)) >= missed * (prepared.recipe == WIDE)).float()

    monkeypatch.setattr(schedules, "_hits", hits)
    examples = every_row(*map(torch.tensor, planted(rows=TRAIN)), 2)
    assert schedules.prepare_examples(examples, [128]).recipe == tried[-1] == recipe


def test_a_rare_class_is_found():
    vectors, labels = planted(classes=40)
    is_rare = labels == 0
    predicted = train(vectors, is_rare.astype(int)).predict(vectors[TRAIN:])[0]
    assert predicted[is_rare[TRAIN:]].mean() > 0.7
    assert predicted[~is_rare[TRAIN:]].mean() < 0.02


@pytest.mark.parametrize("width", [16, 600])
def test_huge_and_constant_columns_do_not_hide_the_signal(width):
    vectors, labels = planted(width=width)
    huge = np.random.default_rng(1).uniform(-36_000, 36_000, size=(len(vectors), 2))
    constant = np.full((len(vectors), 20), 0.3)
    assert held_out_accuracy(np.hstack([vectors, huge, constant]).astype(np.float32), labels) > 0.95


@pytest.mark.parametrize("words", [1, 60])
def test_matched_pairs_of_equal_vectors_cost_nothing_and_score_exactly_half(words):
    contexts = planted(rows=words)[0]
    vectors = contexts[np.arange(2 * TRAIN) // 2 % words]
    # The same word comes out of an encoder a little differently in each batch.
    vectors *= 1 + 1e-7 * np.random.default_rng(0).normal(size=vectors.shape).astype(np.float32)
    labels = np.arange(2 * TRAIN) % 2
    assert train(vectors, labels, seeds=[0, 1]).steps == [0, 0]
    assert held_out_accuracy(vectors, labels) == 0.5


def test_a_constant_vector_gives_the_class_shares():
    labels = (np.arange(TRAIN) % 4 > 0).astype(int)
    vectors = np.ones((TRAIN, 16), dtype=np.float32)
    shares = np.exp(train(vectors, labels).log_probabilities(vectors[:1]))
    np.testing.assert_allclose(shares, [[[0.25, 0.75]]], atol=1e-6)


def test_training_stops_at_the_floor_that_conflicting_labels_set():
    vectors = np.eye(16, dtype=np.float32)[np.arange(TRAIN) % 2]
    labels = (np.arange(TRAIN) + (np.arange(TRAIN) < TRAIN // 4)) % 2
    probes = train(vectors, labels)
    assert probes.steps[0] < 30
    assert probes.predict(vectors[:2]).tolist() == [[0, 1]]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_run_is_the_same_alone_batched_and_in_any_order(schedule, monkeypatch):
    monkeypatch.setattr(schedules, "FULL_BATCH_STEPS", 20)
    vectors, labels = planted(classes=3)
    alone = [train(vectors, labels, seeds=[seed], schedule=schedule) for seed in (3, 1, 2)]
    expected = np.concatenate([probes.log_probabilities(vectors) for probes in alone])
    assert not np.allclose(expected[0], expected[1], atol=1e-2)

    in_turn = train(vectors, labels, seeds=[2, 1, 3], schedule=schedule)
    np.testing.assert_array_equal(in_turn.log_probabilities(vectors)[::-1], expected)
    batched = train(vectors, labels, seeds=[3, 1, 2], schedule=schedule, group_size=3)
    np.testing.assert_allclose(batched.log_probabilities(vectors), expected, atol=1e-3)
    assert batched.steps == [probes.steps[0] for probes in alone]
    if schedule == "adaptive":
        assert len(set(batched.steps)) > 1, "the runs should stop at different steps"


@pytest.mark.parametrize("relu_on_logits", [False, True])
@pytest.mark.parametrize("hidden", [(), (32,), (20, 20, 20)], ids=str)
def test_the_authors_schedule_on_weighted_rows_is_a_plain_loop_on_repeats(hidden, relu_on_logits, monkeypatch):
    monkeypatch.setattr(schedules, "FULL_BATCH_STEPS", 40)
    rng = np.random.default_rng(0)
    vectors, labels = planted(rows=50)[0][rng.integers(50, size=TRAIN)], rng.integers(3, size=TRAIN)
    probes = train(vectors, labels, hidden=hidden, schedule="authors", relu_on_logits=relu_on_logits)

    modules = []
    for layer in Networks([16, *hidden, 3], [torch.Generator().manual_seed(0)], False).layers:
        linear = torch.nn.Linear(layer.shape[1] - 1, layer.shape[2])
        linear.load_state_dict({"weight": layer[0, :-1].T, "bias": layer[0, -1]})
        modules += [linear, torch.nn.ReLU()]
    model = torch.nn.Sequential(*(modules if relu_on_logits else modules[:-1]))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(40):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(torch.tensor(vectors)), torch.tensor(labels)).backward()
        optimizer.step()
    expected = model(torch.tensor(vectors)).log_softmax(-1).detach()
    np.testing.assert_allclose(probes.log_probabilities(vectors)[0], expected, atol=1e-4)


def test_a_dead_run_ends_early_with_the_weights_of_the_whole_schedule(monkeypatch):
    vectors, labels = planted(rows=40)

    def weights():
        probes = train(vectors + 20, labels, hidden=(256,), seeds=range(4), schedule="authors", relu_on_logits=True)
        return np.array([group.layers[0].numpy() for group in probes.groups])

    steps, step = [], schedules.Optimizer.step
    monkeypatch.setattr(schedules.Optimizer, "step", lambda *arguments: steps.append(step(*arguments)))
    early = weights()
    assert len(steps) < 3500
    monkeypatch.setattr(schedules, "COASTING_STEPS", 2000)
    np.testing.assert_allclose(early, weights(), atol=1e-7)


@pytest.mark.parametrize(("schedule", "length"), [("authors", 1000), ("minibatch", 10 * 3)])
def test_the_fixed_schedules_take_their_stated_steps(monkeypatch, schedule, length):
    taken, step = [], schedules.Optimizer.step
    monkeypatch.setattr(schedules.Optimizer, "step", lambda *arguments: taken.append(step(*arguments)))
    assert train(*planted(), hidden=(), schedule=schedule).steps == [len(taken)] == [length]


def test_without_the_private_kernels_the_probe_is_the_same_and_the_log_says_why(monkeypatch, caplog):
    vectors, labels = planted()
    fast = train(vectors, labels, schedule="minibatch").log_probabilities(vectors)
    assert torch_internals._private_adam_works() and torch_internals.onednn_works()
    monkeypatch.setattr(torch_internals, "_private_adam", lambda *_, **__: torch._a_kernel_that_has_gone())
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", lambda inputs, weight, *_: inputs @ weight.T)
    for trial in ("_private_adam_works", "onednn_works"):
        monkeypatch.setattr(torch_internals, trial, cache(getattr(torch_internals, trial).__wrapped__))
    with caplog.at_level("INFO"):
        public = train(vectors, labels, schedule="minibatch").log_probabilities(vectors)
    np.testing.assert_allclose(public, fast, atol=1e-4)
    assert all(f"{name} kernel is not used" in caplog.text for name in ("fused Adam", "oneDNN"))
    assert "gives other numbers" in caplog.text


def test_distinct_rows_count_every_label_and_keep_near_neighbours_apart():
    words = torch.tensor(planted(rows=300)[0])
    words[1] = words[0] + 1e-3 * torch.eye(16)[0]
    examples = distinct_rows(words.repeat(3, 1), torch.arange(900) // 600, 2, ROUNDING)
    torch.testing.assert_close(examples.counts, torch.tensor([2 / 3, 1 / 3]).expand(300, 2))


@pytest.mark.parametrize("rows", [10, 200])
def test_whitening_loses_nothing_of_the_training_data(rows):
    vectors, labels = map(torch.tensor, planted(rows=rows))
    whitening = find_axes(every_row(vectors, labels, 2)).whitening(strength=0.65)
    restored = whitening(vectors) @ torch.linalg.pinv(whitening.matrix) + whitening.mean
    torch.testing.assert_close(restored, vectors, atol=1e-3, rtol=0)


def test_thinning_spares_most_rows_and_keeps_the_gradient_on_average():
    generator = torch.Generator().manual_seed(0)
    errors = torch.rand(BATCH, 1, generator=generator) ** 6
    orders = torch.stack([torch.randperm(BATCH, generator=generator) for _ in range(500)])
    thinned = _thin([], errors[orders])[1]
    assert (thinned != 0).float().mean() < 0.5
    assert float(thinned.mean()) == pytest.approx(float(errors.mean()), rel=0.01)


def test_a_run_that_never_fits_stops_at_the_limit_with_a_small_rate():
    rate = AdaptiveRate(fitted=0.05, limit=100)
    factors = [rate.advance(excess=1.0) for _ in range(101)]
    assert max(factors) == 1
    assert 0 < factors[99] < 0.05
    assert factors[100] == 0


def test_a_loss_that_overflows_is_an_error():
    vectors, labels = planted()
    with pytest.raises(FloatingPointError, match="not finite"):
        train(np.sign(vectors) * np.float32(3e38), labels, schedule="minibatch")


def test_bad_arguments_are_refused():
    vectors, labels = planted()
    with pytest.raises(ValueError, match="not finite"):
        train(vectors * np.nan, labels)
    with pytest.raises(ValueError, match="between 0 and 1"):
        train(vectors, labels + 1, classes=2)
    with pytest.raises(ValueError, match="Unknown schedule"):
        train(vectors, labels, schedule="fast")
    with pytest.raises(ValueError, match="width 16, not 8"):
        train(vectors, labels).predict(vectors[:, :8])
