"""Real pythia-70m on CausalGym, against an independent implementation."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.causalgym import sentences_of
from benchmarks.interventions import open_model
from neighborprobe.config.interventions import Interventions
from neighborprobe.interventions.intervene import Experiment


@pytest.mark.slow
def test_a_comma_that_one_side_lacks(shared):
    model = open_model("pythia-70m", "cpu")
    run = Experiment(model, sentences_of(shared / "causalgym", "garden_npz_obj"), Interventions(), 0)
    theirs = pd.read_csv(shared / "causalgym/independent.tsv", sep="\t").query("task == 'garden_npz_obj'")
    for effects in run.effects(["whole", "mean"], [1, 4, 6]):
        cells = theirs[(theirs.method == effects.method) & (theirs.layer == effects.layer)]
        assert cells.position.tolist() == effects.positions[6:]
        np.testing.assert_allclose(effects.effect[:, 6:].mean(axis=0), cells.effect, atol=0.05)
        assert not effects.effect[:, :5].any() and np.isnan(effects.effect[:, 5]).all()
        assert any("'region5' is empty" in note for note in effects.notes)
    assert model.runner().keeps_keys and all(each.passed is not False for each in run.controls().controls)
