"""Files of behavior and effects: what is kept, what is redone, and that the numbers do not depend on it."""

import json
from contextlib import suppress

import numpy as np
import pytest
from agreement import experiment, table

from neighborprobe.config.interventions import Interventions
from neighborprobe.errors import InputError
from neighborprobe.interventions.intervene import Intervener
from neighborprobe.storage.effects import Behavior, Controls, Effects, read_record, write_record
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.sentences import read_sentences, write_sentences


@pytest.fixture
def worker(hooked, tmp_path):
    write_sentences(table(), tmp_path / "task.tsv")
    folder = str(hooked("gpt2").folder)

    def worker(methods, layers=(1,), seed=0, **settings):
        definition = {"kind": "transformers", "model": folder, "layers": list(layers)}
        weights = {"paths": {"model": folder}, "model": "tiny", "revision": "1"}
        interventions = Interventions(**{"methods": methods, "das_steps": 4} | settings)
        return Intervener("tiny", definition, weights, "cpu", "code", tmp_path / "task.tsv", interventions, seed)

    return worker


def update(worker, tmp_path, name="out"):
    """The contents and the inode of each file. A file that is written again has a new inode."""
    manifest, folder = Manifest(tmp_path), tmp_path / name
    paths = worker.update_behavior(manifest, folder) + worker.update_effects(manifest, folder)
    return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_ino) for path in paths}


def redone(before, after):
    return {name for name in after if after[name] != before.get(name)}


def test_only_what_is_missing_is_computed_and_the_numbers_are_the_same(worker, tmp_path):
    first = update(worker(["probe"]), tmp_path)
    idle = worker(["probe"])
    assert update(idle, tmp_path) == first and "hooked_model" not in vars(idle.model)
    second = update(worker(["das", "probe"], [1, 2]), tmp_path)
    das = {f"{method}/layer-{layer}.npz" for method in ("das", "das_control") for layer in (1, 2)}
    assert redone(first, second) == das | {"probe/layer-2.npz"}
    at_once = update(worker(["erase", "whole", "probe", "das"], [0, 1, 2]), tmp_path, "other")
    assert all(at_once[name][0] == content for name, (content, _) in second.items())
    assert redone(second, update(worker(["das", "probe"], [1, 2], das_steps=2), tmp_path)) == das


def test_a_new_site_or_group_computes_only_itself(worker, tmp_path):
    def run(*positions):
        return update(worker(["whole"], sites=["residual", "mlp"], together={"two": positions}), tmp_path)

    first, second = update(worker(["whole"]), tmp_path), run("det", "subject")
    groups = {"whole/together-two/layer-1.npz", "whole/mlp/together-two/layer-1.npz"}
    assert redone(first, second) == groups | {"whole/mlp/layer-1.npz"}
    assert redone(second, run("subject", "prep")) == groups
    found = read_record(tmp_path / "out/whole/mlp/together-two/layer-1.npz", Effects)
    assert (found.site, found.positions, found.together) == ("mlp", ["two"], ["subject", "prep"])
    with pytest.raises(InputError, match="layer 0 comes before the first"):
        update(worker(["whole"], [0], sites=["mlp"]), tmp_path)


def test_the_last_layer_alone_stands_for_all(worker, tmp_path):
    def layers(named):
        paths = worker(["whole"], named).update_effects(Manifest(tmp_path), tmp_path)
        return [read_record(path, Effects).layer for path in paths[1:]]

    assert layers([3]) == [0, 1, 2, 3] and layers([2, 3]) == [2, 3] and layers([2]) == [2]


def test_what_will_be_missing_is_said_before_the_work(worker, tmp_path, caplog):
    sentences = table()
    sentences.columns["pair"][24:26] = "", ""
    write_sentences(sentences, tmp_path / "task.tsv")
    worker(["whole"]).update_effects(Manifest(tmp_path), tmp_path)
    assert "task, tiny: 2 of 40 rows are test rows without a pair" in caplog.text


def test_a_new_seed_or_sentence_is_noticed(worker, tmp_path):
    first = update(worker(["random"]), tmp_path)
    second = update(worker(["random"], seed=1), tmp_path)
    assert redone(first, second) == {"random/layer-1.npz"}
    sentences = table()
    sentences.texts[-1] = sentences.texts[-1].replace("The", "the")
    write_sentences(sentences, tmp_path / "task.tsv")
    assert redone(second, update(worker(["random"], seed=1), tmp_path)) == set(first)


def test_the_files_hold_what_was_computed(worker, tmp_path):
    own = worker(["erase"])
    update(own, tmp_path)
    run = experiment(own.model, read_sentences(tmp_path / "task.tsv"))
    (expected,), found = run.effects(["erase"], [1]), read_record(tmp_path / "out/erase/layer-1.npz", Effects)
    np.testing.assert_equal(vars(found) | {"about": {}}, vars(expected))
    assert (
        found.about["head"] == "causal" and found.about["fast_path"] and set(found.fitted) == {"left", "right", "mean"}
    )
    np.testing.assert_equal(read_record(tmp_path / "out/behavior.npz", Behavior).log_odds[24:], found.before)
    assert read_record(tmp_path / "out/controls.npz", Controls).controls == run.controls().controls


def test_what_version_1_fitted_is_read_as_one_fold(tmp_path):
    values = {"method": "mean", "layer": 1, "positions": ["a"], "controls": [["erased", 1, "a", 50, 50, True]]}
    arrays = {"before": np.ones(2), "effect": np.ones((2, 1)), "fitted/directions": np.ones((1, 4, 1))}
    header = {"format_version": 1, "values": values, "arrays": list(arrays)}
    np.savez(tmp_path / "old.npz", header=json.dumps(header), **arrays)
    found = read_record(tmp_path / "old.npz", Effects)
    assert found.fitted["directions"].shape == (1, 4, 1) and found.controls[0].passed
    assert found.site == "residual" and not found.together


def test_any_damage_to_a_file_is_found_or_harmless(tmp_path):
    path = tmp_path / "behavior.npz"
    write_record(path, Behavior(np.arange(3, dtype=np.float32), ["a note"]), "digest")
    whole = path.read_bytes()
    for i in range(len(whole)):
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 0x0C]) + whole[i + 1 :])
        with suppress(InputError):
            found = read_record(path, Behavior)
            assert (found.log_odds.tolist(), found.notes) == ([0, 1, 2], ["a note"])
    path.write_bytes(whole[:-40])
    with pytest.raises(InputError, match="damaged"):
        read_record(path, Behavior)


def test_a_row_flips_if_it_goes_from_the_expected_word_to_the_foil():
    effects = Effects("whole", 1, ["a", "b", "c"], np.array([2.0, -1.0]), np.array([[3, 1, np.nan], [3, -3, 0]]))
    np.testing.assert_equal(effects.flipped, [[1, 0, np.nan], [0, 0, 0]])
