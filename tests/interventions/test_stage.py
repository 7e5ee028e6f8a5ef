"""Behavior, interventions and routes through the workflow, and through the API."""

import os
import signal
import time

import numpy as np
import pandas as pd
import pytest
import transformers

from neighborprobe import api
from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.scheduling.plan import Plan
from study import Study, write_vectors
from tiny_models import save_model

TABLE = pd.DataFrame(
    {
        "sentence": ["The dog near the man ___ here.", "The owl near the man ___ here."],
        "expected": ["is", "are"],
        "foil": ["are", "is"],
        "pair": 1,
    }
)
SETTINGS = {
    "sentences": {"train": 24, "test": 8},
    "templates": {"subject_then_verb": {"positions": ["det1", "subject", "blank"]}},
}
TASK = "use_subject_number"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    # Each plural is a token longer than its singular here, so only a model with rotary positions can swap them.
    save_model(folder, "gpt_neox", "bytes", transformers.AutoModelForCausalLM, intermediate_size=32)
    return {"kind": "transformers", "model": str(folder), "layers": "all"}


def test_swapping_the_only_word_that_differs_moves_the_whole_preference(model):
    log_odds = api.behavior(TABLE, model).log_odds
    effects = api.intervene(TABLE, model, positions={"det": 0, "noun": 1}, layers=[0], per_sentence=True)
    assert abs(log_odds.sum()) > 1e-4
    np.testing.assert_allclose(effects.effect, [0, 0, log_odds.sum(), log_odds.sum()], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"sentence": "The ___ dog ___ here."}, {}, "The table .* row 2: .*blank"),
        ({"label": "one"}, {}, "different labels"),
        ({}, {"positions": {"last": 6}}, "comes after the blank"),
        ({}, {"methods": ["mean"]}, "fitted to training rows"),
        ({}, {"methods": ["swap"]}, "interventions.methods"),
        ({}, {"positions": None}, "needs .*`positions`"),
    ],
)
def test_bad_input_gets_a_clear_error(model, changes, options, message):
    with pytest.raises(InputError, match=message):
        api.intervene(TABLE.assign(**changes), model, **{"positions": {"noun": 1}} | options)


def test_a_left_to_right_model_is_not_asked_about_a_treebanks_subject_that_follows_the_verb(model, tmp_path, caplog):
    def clause(noun, number, verb, is_inverted=False):
        subject = f"1\t{noun}\t{noun}\tNOUN\t_\tNumber={number}\t2\tnsubj\t_\t_"
        root = f"2\t{verb}\tbe\tVERB\t_\tNumber={number}\t0\troot\t_\t_"
        if is_inverted:
            return f"1\tThere\tthere\tPRON\t_\t_\t2\texpl\t_\t_\n{root}\n3{subject[1:]}\n\n"
        return f"{subject}\n{root}\n\n"

    nouns = ["tailor", "baker", "judge", "pilot", "nurse", "owl", "horse", "pony", "clerk", "poet"]
    content = "".join(clause(noun, "Sing", "is") + clause(f"{noun}s", "Plur", "are") for noun in nouns)
    (tmp_path / "own.conllu").write_text(content + clause("cat", "Sing", "is", is_inverted=True))
    words = {"subject": {"upos": "NOUN", "head": "verb"}, "verb": {"upos": "VERB"}}
    entry = {"file": str(tmp_path / "own.conllu"), "words": words, "target": "subject", "label": "Number"}
    found = api.behavior("own", model, settings={"treebanks": {"own": entry | {"predicts": "verb"}}})
    assert len(found) == 20 and found.log_odds.notna().all() and not found.sentence.str.contains("There").any()
    assert "never reaches has no vector. That leaves out 1 rows" in caplog.text


def test_interventions_without_expected_words_are_refused():
    with pytest.raises(InputError, match="no selected task has expected words"):
        Plan(load_config({"interventions": {"methods": ["whole"]}}))


@pytest.mark.slow
def test_the_stage_survives_a_kill_and_a_new_method_computes_only_itself(tmp_path, model):
    encoders = {"tiny": model, "mine": write_vectors(tmp_path / "mine.txt")}
    study = Study(tmp_path, tasks=[TASK], encoders=list(encoders), encoder_definitions=encoders, **SETTINGS)
    study.settings |= {"runs": 1, "classifiers": ["linear"]}
    folder, routes = study.out / "effects" / TASK / "tiny", {"read": ["answer"], "messages": 3, "sentences": 10}

    def written():
        return {path: path.stat().st_mtime_ns for path in [*folder.rglob("*.npz"), *study.out.glob("routes/**/*.npz")]}

    receipt, traced = (f"results/receipts/{stage}/{TASK}/tiny.json" for stage in ("intervene", "routes"))
    interventions = {"methods": ["whole", "das"], "das_steps": 3}
    process = study.start(
        receipt, traced, "--prioritize", traced, "--quiet", interventions=interventions, routes=routes
    )
    while not any(folder.glob("das/*.npz")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    before = written()
    comparisons = [{"method": ["whole", "erase"], "layer": 1, "position": "subject"}, {"encoder": ["tiny", "tiny"]}]
    interventions["methods"].append("erase")
    output = study.run(
        interventions=interventions, analysis={"comparisons": comparisons}, routes=routes | {"heads": True}
    )
    assert before.items() < written().items() and any(path.name == "messages.npz" for path in before)

    table = api.load_results(study.out, "interventions")
    assert set(table.method) == {"whole", "das", "das_control", "erase"} and set(table.encoder) == {"tiny"}
    direct = api.intervene(TASK, model, ["whole", "erase"], settings=SETTINGS)
    both = direct.merge(table, on=["layer", "position", "method"])
    assert len(both) == len(direct) and both.effect_x.abs().max() > 0.01
    np.testing.assert_allclose(both.effect_x, both.effect_y, atol=1e-3)
    saved = api.load_effects(study.out, TASK, "tiny").groupby(["method", "layer", "position"], sort=False).effect
    np.testing.assert_allclose(saved.mean(), table.effect, atol=1e-3)

    use = api.load_results(study.out, "use")
    assert set(use.method) == {"whole"} and set(use.verdict) == {"undecided", "cannot_matter"}
    behavior = api.load_results(study.out, "behavior").set_index("encoder")
    listed = api.load_results(study.out, f"behavior/{TASK}/tiny")
    assert behavior.accuracy["tiny"] == pytest.approx(100 * (listed.log_odds > 0).mean(), abs=1e-3)
    effects = table.query("layer == 1 and position == 'subject'").set_index("method").effect
    compared = api.load_results(study.out, "intervention_comparisons").iloc[0]
    assert [compared.first_value, compared.second_value] == [effects["whole"], effects["erase"]]
    (compared,) = api.load_results(study.out, "behavior_comparisons").itertuples()
    assert (compared.first_value, compared.difference) == (behavior.accuracy["tiny"], 0)
    assert "no output head" in behavior.note["mine"] and behavior.note["tiny"].rpartition(". ")[2] in output
    controls = api.load_results(study.out, "checks/interventions")
    assert not controls.passed.eq(False).any() and {"before_target", "erased"} <= set(controls.control)
    report = (study.out / "report.html").read_text()
    assert f"figures/use/{TASK}.pdf" in report and f"{controls.passed.eq(True).sum()} controls" in report
    assert (study.out / f"figures/use/{TASK}.pdf").exists()

    direct = api.routes(TASK, model, messages=3, heads=True, settings=SETTINGS | {"routes": routes})
    for name, own, number in [("routes", direct.routes, "effect"), ("circuits", direct.circuits, "full_effect")]:
        table = api.load_results(study.out, name)
        assert set(table.encoder) == {"tiny"} and set(table.sentences) == {10} and own[number].abs().max() > 0.001
        np.testing.assert_allclose(own[number], table[number], atol=1e-3)
    assert direct.routes["rank"].count() == 3 and "all" in set(direct.routes["from"])
    assert f"Routes: all {direct.controls.passed.eq(True).sum()} controls" in report
    assert "Routes: none are traced in mine" in report and f"figures/heads/{TASK}.pdf" in report
