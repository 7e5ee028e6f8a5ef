"""From a treebank to gains, transfer and comparisons, through the workflow."""

from itertools import product

import pytest

from neighborprobe import api
from stimuli.conllu_files import SUBJECTS, clause
from study import Study
from tiny_models import save_model

NOUNS = list(map("".join, product("bdfg", "aeiou", "kmp")))


@pytest.mark.slow
def test_a_verb_that_gives_the_label_away_gains_nothing_and_transfers(tmp_path):
    save_model(tmp_path / "model", "bert", "wordpiece")
    treebanks = {}
    # The second treebank has ten nouns of the first.
    for name, nouns in (("first", NOUNS[:35]), ("second", NOUNS[25:])):
        clauses = [
            clause(noun, plural, "sleep" if plural else "sleeps") + clause(noun, plural, "sat" + "s" * (not plural))
            for noun in nouns
            for plural in (False, True)
        ]
        (tmp_path / f"{name}.conllu").write_text("".join(clauses))
        treebanks[name] = SUBJECTS | {"file": f"{name}.conllu", "figure": "both", "reach": 1}
    study = Study(tmp_path, tasks=list(treebanks), treebanks=treebanks, classifiers=["linear"], encoders=["tiny"])
    study.run(
        *(f"results/{name}" for name in ("transfer.tsv", "comparisons.tsv", "figures/gain/first.pdf")),
        encoder_definitions={"tiny": {"kind": "transformers", "model": "model", "layers": [1, 3]}},
        analysis={
            "transfer": [{"train": "first", "test": "second"}],
            "comparisons": [{"task": ["first", "second"], "layer": 3, "position": "verb"}],
        },
    )
    summary, transfer, comparisons = (
        api.load_results(study.out, name) for name in ("summary", "transfer", "comparisons")
    )
    verb = summary[summary.position == "verb"]
    assert set(summary.encoder) == {"tiny"} and set(verb.baseline_accuracy) == {100}
    assert verb.gain.tolist() == pytest.approx((verb.accuracy - 100).tolist(), abs=0.002)
    assert set(summary.baseline_accuracy[summary.position == "before1"]) == {50}
    assert (summary.gain_ci_low <= summary.gain).all() and (summary.gain <= summary.gain_ci_high).all()

    first, second = (api.load_results(study.out, f"sentences/{name}") for name in treebanks)
    # The two runs hold out folds 0 and 1, so both were trained on the words of the others.
    seen = second.target_lemma.isin(first.target_lemma[first.fold >= 2])
    assert seen.any() and set(zip(transfer.left_out, transfer.sentences, strict=True)) == {(seen.sum(), (~seen).sum())}
    assert transfer.source_accuracy.tolist() == summary.accuracy[summary.task == "first"].tolist()
    assert set(transfer.baseline_accuracy[transfer.position == "verb"]) == {100}
    assert [*comparisons.first_value, *comparisons.second_value] == verb.accuracy[verb.layer == 3].tolist()
    # Two tasks, each with two layers and the baseline, and two runs of each.
    assert len(study.stored()) == 2 * 3 * (1 + 2)
    assert (study.out / "figures/gain/first.pdf").exists()
