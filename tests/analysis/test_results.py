"""What `Results` reads from the folders of both releases, and the reasons that their notes give."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neighborprobe.analysis.results import Results
from neighborprobe.analysis.tables import write_tables
from neighborprobe.errors import InputError
from neighborprobe.reasons import Reason

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def finished(tmp_path):
    """A study of version 0.2.0, copied without its files' times."""
    return shutil.copytree(SAMPLES / "820a4f2/study/finished", tmp_path / "moved", copy_function=shutil.copy)


def test_the_numbers_of_an_earlier_release_come_out_the_same_again(finished):
    """Its tables gain columns. Of the old ones, only the notes and the intervals of differences may change."""
    results = Results(finished)
    paths = [finished / f"{name}.tsv" for name in ("summary", "behavior", "behavior_conditions", "interventions")]
    stored = [pd.read_csv(path, sep="\t", dtype=str) for path in paths]
    for path in paths:
        path.write_text("")
    write_tables(results, paths)
    for path, old in zip(paths, stored, strict=True):
        same = old.columns.drop(["note", "gain_ci_low", "gain_ci_high"], errors="ignore")
        pd.testing.assert_frame_equal(pd.read_csv(path, sep="\t", dtype=str)[same], old[same])


@pytest.mark.parametrize("change", [sorted, lambda rows: [row for row in rows if row != max(rows)]])
def test_results_that_do_not_fit_their_sentence_table_are_refused(finished, change):
    """The rows have another order, or a test row is gone."""
    table = finished / "sentences/pets.tsv"
    header, *rows = table.read_text().splitlines()
    tested = [row for row in rows if "test" in row.split("\t")]
    table.write_text("\n".join([header, *(row for row in rows if row not in tested), *change(tested)]) + "\n")
    results = Results(finished)
    with pytest.raises(InputError, match=r"pets\.tsv is not the table on which the probes were tested"):
        results.probes(["pets"])
    with pytest.raises(InputError, match="not the table on which the model was scored"):
        results.behavior("pets", "tiny")
    with pytest.raises(InputError, match="not the table on which the model was scored"):
        next(results.effects("pets", "tiny"))
    assert results.probes(["trades"]).cells


def test_a_baseline_counts_only_where_the_sentences_are_not_matched(finished):
    results = Results(finished)
    tasks, encoders = ["pets", "trades"], ["tiny", "tiny+static"]
    assert results.gain_baselines(tasks) == {"trades": {"tiny": "tiny+static"}}
    assert {cell.task for cell in results.probes(tasks, encoders).cells if cell.encoder != "tiny"} == {"trades"}


def test_tables_and_effects_need_no_valid_config(finished):
    record = finished / "config.json"
    record.write_text(record.read_text().replace('"seed"', '"no_longer_a_key"'))
    results = Results(finished)
    assert len(results.table("checks/audit")) and next(results.effects("pets", "tiny")).method == "whole"
    with pytest.raises(InputError, match=r"There is no .*chance\.tsv"):
        results.table("chance")
    with pytest.raises(InputError, match="has no effects for trades and tiny"):
        results.effects("trades", "tiny")
    with pytest.raises(InputError, match="not a config of this version"):
        results.task("pets")


def test_the_first_release_has_its_tables_and_sentences():
    results = Results(SAMPLES / "0eec38e/study/finished")
    assert set(results.table("summary").position) == set(results.sentences("pets").positions)


def test_a_reason_is_found_among_others_with_its_details():
    note = Reason.NO_CONTRAST.note(method="probe", position="a (b)", layer=3)
    assert Reason.NO_CONTRAST.details(f"First. {note} Last.")["position"] == "a (b)"
    assert [reason for reason in Reason if reason.is_in(note)] == [Reason.NO_CONTRAST]
    assert not Reason.NO_CONTRAST.is_in(np.nan)
