"""Real models against the published head patches of GPT-2, and against a separate implementation of messages."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.interventions import open_model
from neighborprobe.analysis.task import Task
from neighborprobe.config.routes import Routes
from neighborprobe.routes.trace import RouteExperiment, head_layers
from neighborprobe.stimuli.datasets import read_frame
from neighborprobe.storage.routes import Message, join_routes


def experiment(model, frame, positions, target, messages=1):
    task = Task(read_frame(frame, positions, target), [target])
    return RouteExperiment(model, task, "task", Routes(read=["answer"], messages=messages), {}, 0)


def head_records(run, wanted):
    return [record for _, record in run.heads(wanted)]


@pytest.mark.slow
def test_the_heads_of_indirect_object_identification(shared):
    model = open_model("gpt2", "cpu", bos_token=True)
    run = experiment(model, pd.read_csv(shared / "ioi/sentences.tsv", sep="\t"), {"giver": 8, "blank": 13}, "giver")
    (record,) = join_routes(head_records(run, head_layers(model, ["answer"])))
    ours = dict(zip(record.messages, 100 * record.effect.mean(axis=0) / record.full.mean(), strict=True))
    published = pd.read_csv(shared / "ioi/published_heads.tsv", sep="\t")
    found = [ours[Message(cell.layer, cell.head, "all", cell.to)] for cell in published.itertuples()]
    assert len(found) == len(ours) == 288
    np.testing.assert_allclose(found, published.share, atol=0.1, rtol=0)


@pytest.mark.slow
def test_the_messages_of_agreement_in_pythia(shared):
    frame = pd.read_csv(shared / "routes/sentences.csv").rename(columns={"lemma": "target_lemma"})
    positions = {"det1": 0, "subject": 1, "prep": 2, "det2": 3, "other": 4, "blank": 6}
    run = experiment(open_model("pythia-70m", "cpu"), frame, positions, "subject", messages=20)
    (record,) = join_routes([run.messages("answer"), *head_records(run, [("answer", layer) for layer in (3, 5, 6)])])
    ours = dict(zip(record.messages, record.effect.mean(axis=0), strict=True))
    theirs = pd.read_csv(shared / "routes/pythia-70m.tsv", sep="\t")
    found = [ours[Message(*cell[:4])] for cell in theirs.itertuples(index=False)]
    np.testing.assert_allclose(found, theirs.effect, atol=0.02, rtol=0)
    assert all(control.passed for control in record.controls)
    chosen, random = (each[:, -1].mean() / record.full.mean() for each in (record.circuit_effect, record.random_effect))
    assert chosen > 0.9 and abs(random) < 0.2
