"""The time left, on runs whose timing is known."""

import re

import pytest
from tqdm import tqdm

from neighborprobe.formats.places import ROOT
from neighborprobe.scheduling import bars
from neighborprobe.scheduling.bars import Bar
from neighborprobe.scheduling.closing import shortened
from neighborprobe.scheduling.progress import STAGES, Job, Progress, clock, roughly


def test_the_stages_name_real_rules():
    text = "".join(path.read_text() for path in ROOT.glob("rules/*.smk"))
    assert set().union(*STAGES.values()) <= set(re.findall(r"(?:rule| as) (\w+)(?: with)?:", text))


@pytest.mark.parametrize("at_once", [1, 2, 5])
def test_the_time_left_allows_for_jobs_that_run_together(at_once):
    progress = Progress({"train_probes": 20})
    for start in (0, 60):
        for number in list(progress.running):
            assert progress.finish(number, start) is None
        for number in range(at_once):
            progress.start(start + number, Job("train_probes", {"encoder": "bert"}), start)
        assert (progress.time_left() is None) == (start == 0)
    progress.advance(75)
    assert progress.time_left() == (pytest.approx(60 * 20 / at_once - 75), [])


def test_bars_time_the_first_job_and_an_untimed_stage_is_named():
    progress = Progress({"embed_sentences": 3, "train_probes": 9})
    job = Job("embed_sentences", {"encoder": "bert", "batch": "fig1"}, parts=3)
    progress.start(1, job, 0)
    assert progress.line(10) == "Embedding [..........] 0/12, 0:10: bert fig1"
    # Half of the work took 90 s, after 10 s of loading. So 90 s are left, and then two jobs of 190 s.
    job.bars = {"Loading weights": Bar(1, 10), "bert nouns": Bar(1, 60), "bert verbs": Bar(0.5, 30)}
    assert progress.line(100) == "Embedding [..........] 0/12, 1:40, about 8 min left plus probing: bert verbs 50%"
    assert progress.time_left() == (470, ["Probing"])


def test_short_jobs_say_nothing_of_long_ones():
    progress = Progress({"generate_sentences": 2, "embed_sentences": 1})
    for number in (0, 1):
        progress.start(number, Job("generate_sentences", {}), number)
        assert progress.finish(number, number + 1) == [None, "Sentences and checks"][number]
    assert progress.line(2) == "Embedding [######....] 2/3, 0:02"


def test_times_read_well():
    assert [clock(seconds) for seconds in (5.9, 605, 3725)] == ["0:05", "10:05", "1:02:05"]
    assert [roughly(seconds) for seconds in (0, 31, 55, 1000, 9000)] == ["10 s", "40 s", "1 min", "17 min", "2.5 h"]


def test_a_job_passes_on_its_bars_and_nothing_else(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(bars.STATUS_LINE, "1")
    monkeypatch.setattr(bars, "SECONDS_BETWEEN_WRITES", -1)
    with bars.recorded_bars(tmp_path / "job.log"):
        list(tqdm(range(3), desc="bert layer 1 nouns"))
        with tqdm(total=3000, desc="bert layer 2 nouns", mininterval=0) as bar:
            bar.update(1000)
        tqdm(total=4e8, initial=1e8, desc="model.bin", unit_scale=True).close()
        print("A library warns.", file=bars.sys.stderr)
        shares = {title: bar.share for title, bar in bars.read_bars(tmp_path / "job.log").items()}
    assert shares == {"bert layer 1 nouns": 1, "bert layer 2 nouns": 1 / 3, "model.bin": 0.25}
    assert capsys.readouterr().err == "A library warns.\n" and not any(tmp_path.iterdir())


def test_a_long_error_keeps_both_ends():
    assert shortened("\n\n".join("abcdefghij")).split() == ["a", "b", "...", "h", "i", "j"]
