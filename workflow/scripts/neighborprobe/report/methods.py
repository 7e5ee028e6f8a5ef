"""The methods, written from what the run files record. Only the further analyses are taken from the config."""

from collections.abc import Iterable, Iterator
from typing import Any

from neighborprobe import __version__
from neighborprobe.analysis.inference import Evidence
from neighborprobe.report import analyses
from neighborprobe.report.study import Design, Study
from neighborprobe.report.tasks import predicted, sizes
from neighborprobe.report.wording import counted, distinct, layers, listed, quoted

SCHEDULES = {
    "adaptive": (
        "with minibatch Adam until the training loss neared its floor or the steps ran out, "
        "on inputs that were centred and partly whitened"
    ),
    "minibatch": "with Adam (learning rate 0.001) for 10 epochs in batches of 200",
    "authors": "with Adam (learning rate 0.001) for 1,000 full-batch steps",
}
POOLINGS = {"last": "last piece", "first": "first piece", "mean": "mean over pieces", "word": "whole words"}
GENERATED = "generated from templates and a lexicon"


def write_methods(
    evidence: Evidence, generated: list[str], seed: int, word_intervals: bool, design: Design | None = None
) -> str:
    """Paragraphs, with an empty line between them. `evidence` may have the runs of baselines too."""
    study = Study(evidence, {}, design)
    versions = sorted(
        {f"{name} {version}" for run in evidence.runs for name, version in run.get("versions", {}).items()}
    )
    software = f"We used neighborprobe {__version__}, which implements the method of Klafka and Ettinger (2020)"
    paragraphs = [
        [software + (f", with {listed(versions)}." if versions else "."), *_aims(study), *_sentences(study, generated)],
        [*_probes(study, seed), *_intervals(study, word_intervals)] if study.probed else [],
        list(analyses.of_probes(study.design)) if study.probed else [],
        list(analyses.of_models(study.design, list(study.probed))),
    ]
    return "\n\n".join(" ".join(sentences) for sentences in paragraphs if sentences)


def _by_text(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """From each task and its text, to each text and its tasks."""
    found: dict[str, list[str]] = {}
    for task, text in pairs:
        found.setdefault(text, []).append(task)
    return [(text, listed(tasks)) for text, tasks in found.items()]


def _aims(study: Study) -> Iterator[str]:
    if not (names := list(study.probed)):
        return
    aims = "; ".join(f"{text} in {tasks}" for text, tasks in _by_text((name, predicted(study, name)) for name in names))
    yield f"From the vector of one word, a probe predicted {aims}."
    positions = ((name, listed(map(quoted, task.sentences.positions))) for name, task in study.probed.items())
    yield f"The probed words were {'; '.join(f'{text} in {tasks}' for text, tasks in _by_text(positions))}."


def _sentences(study: Study, generated: list[str]) -> Iterator[str]:
    names = list(study.tasks)
    sources = {name: GENERATED if name in generated else "read from files" for name in names} | study.design.sources
    for text, tasks in _by_text((name, f"{sizes(study, name)}, {sources[name]}") for name in names):
        yield f"For {tasks} there were {text}."
    for_words = {name: task for name, task in study.probed.items() if task.has_targets and not task.is_identity}
    if apart := [
        name
        for name, task in for_words.items()
        if set(task.lemmas[task.in_test]).isdisjoint(task.lemmas[~task.in_test])
    ]:
        tasks = "any task" if 1 < len(apart) == len(names) else listed(apart, last="or")
        yield f"No test lemma of {tasks} was a target in its training set."
    if gapped := [name for name, task in study.probed.items() if not task.sentences.present.all()]:
        yield f"In {listed(gapped)}, each position was trained and tested on the sentences that have a word there."


def _probes(study: Study, seed: int) -> Iterator[str]:
    runs = study.evidence.runs
    encoders, settings = distinct(run["encoder"] for run in runs), runs[0]["settings"]
    described = listed(_encoder(name, [run for run in runs if run["encoder"] == name]) for name in encoders)
    yield f"The encoder{'s were' if len(encoders) > 1 else ' was'} {described}."
    kinds = distinct(f"{_architecture(run['settings']['hidden'])} ({run['classifier']})" for run in runs)
    yield (
        f"For each task, layer and position we trained {counted(len({run['run'] for run in runs}), 'probe')} with "
        f"{' and as many with '.join(kinds)}, "
        f"on cross-entropy{' after a ReLU on the logits' * settings['relu_on_logits']}, "
        f"{SCHEDULES[settings['schedule']]} "
        f"({listed(distinct('{precision} on {device}'.format(**run['settings']) for run in runs))})."
    )
    # A probe that took no step had nothing to learn, and so nothing to whiten. A linear one has no pilot.
    if settings["schedule"] == "adaptive" and any(
        strength == 0 and run["steps"][position] and run["settings"]["hidden"]
        for run in runs
        for position, strength in run.get("whitening", {}).items()
    ):
        yield "Some cells had inputs only centred, which did clearly better on a held-out fifth of the training data."
    yield f"All runs are reported, and their seeds derive from seed {seed}."


def _intervals(study: Study, word_intervals: bool) -> Iterator[str]:
    yield "Chance is the share of the commonest test label. Intervals over runs are 95% percentile bootstraps."
    lacking = study.without_intervals
    tasks = {name: task for name, task in study.probed.items() if name not in lacking}
    if word_intervals and tasks:
        identity = [name for name, task in tasks.items() if task.is_identity]
        units = "test contexts" if len(identity) == len(tasks) else "groups of near-duplicate test lemmas"
        units += f" (test contexts in {listed(identity)})" * (0 < len(identity) < len(tasks))
        yield (
            f"Intervals over words are 95% Bayesian bootstraps over runs and {units}, "
            "with one more unit that is wholly right or wholly wrong."
        )
    yield "Each figure names the interval that it shows."


def _encoder(name: str, runs: list[dict[str, Any]]) -> str:
    source = runs[0]["embeddings"]
    settings = source.get("settings", {})
    details = [
        source["model"],
        f"revision {source['revision']}",
        settings.get("member"),
        settings.get("kind") == "input_embeddings" and "input embeddings only",
        settings.get("random_seed") is not None and "random weights",
        layers(run["layer"] for run in runs),
        "tokens taken by position" if settings.get("alignment") == "token_position" else POOLINGS[source["pooling"]],
        settings.get("special_tokens") is False and "no special tokens",
        settings.get("bos_token") and "beginning-of-sequence token first",
        source["precision"],
    ]
    return f"{name} ({'; '.join(filter(None, details))})"


def _architecture(hidden: list[int]) -> str:
    return f"{counted(len(hidden), 'hidden ReLU layer')} of {hidden[0]:,} units" if hidden else "no hidden layer"
