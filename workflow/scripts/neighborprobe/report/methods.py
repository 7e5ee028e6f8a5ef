"""A methods paragraph, written from what the run files record rather than from what was asked for."""

from typing import Any

from neighborprobe import __version__
from neighborprobe.analysis.inference import Evidence

SCHEDULES = {
    "adaptive": (
        "with minibatch Adam until the training loss neared its floor, on inputs that were centred and partly "
        "whitened (or only centred, where that did clearly better on a held-out fifth of the training data)"
    ),
    "minibatch": "with Adam (learning rate 0.001) for 10 epochs in batches of 200",
    "authors": "with Adam (learning rate 0.001) for 1,000 full-batch steps",
}
POOLINGS = {"last": "last piece", "first": "first piece", "mean": "mean over pieces", "word": "whole words"}


def write_methods(
    evidence: Evidence, generated: list[str], seed: int, word_intervals: bool, has_gains: bool = False
) -> str:
    runs = evidence.runs
    sizes = {(int((~task.in_test).sum()), int(task.in_test.sum())) for task in evidence.tasks.values()}
    own = [name for name in evidence.tasks if name not in generated]
    settings = runs[0]["settings"]
    versions = {f"{name} {version}" for run in runs for name, version in run.get("versions", {}).items()}
    sentences = [
        f"We used neighborprobe {__version__}, which implements the method of Klafka and Ettinger (2020).",
        generated and f"Sentences for {_listed(generated)} were generated from templates and a lexicon.",
        own and f"Sentences for {_listed(own)} were read from files.",
        f"Tasks had {' or '.join(f'{train:,} training and {test:,} test' for train, test in sorted(sizes))} sentences.",
        f"The encoders were {_listed([_encoder(name, runs) for name in _distinct(run['encoder'] for run in runs)])}.",
        f"For each task, layer and position we trained {len({run['run'] for run in runs})} probes with "
        f"{' and as many with '.join(_distinct(_architecture(run['settings']['hidden']) for run in runs))}, "
        f"on cross-entropy{' after a ReLU on the logits' * settings['relu_on_logits']}, "
        f"{SCHEDULES[settings['schedule']]} "
        f"({_listed(_distinct('{precision} on {device}'.format(**run['settings']) for run in runs))}).",
        f"All runs are reported, and their seeds derive from seed {seed}.",
        "Each figure names its interval. Intervals over runs are 95% percentile bootstraps.",
        word_intervals
        and "Intervals over words are 95% Bayesian bootstraps over runs and groups of near-duplicate test lemmas "
        "(contexts in identity tasks), with one more group that is wholly right or wholly wrong.",
        has_gains
        and "A gain is the accuracy less that of the same probe on the model's context-free vectors of the same words, "
        "with Newcombe's paired 95% interval over runs and test lemmas.",
        not all(task.sentences.present.all() for task in evidence.tasks.values())
        and "At each position, probes were trained and tested on the sentences that have a word there.",
        versions and f"We used {_listed(sorted(versions))}.",
    ]
    return " ".join(str(sentence) for sentence in sentences if sentence)


def _encoder(name: str, runs: list[dict[str, Any]]) -> str:
    own = [run for run in runs if run["encoder"] == name]
    source, layers = own[0]["embeddings"], _distinct(str(run["layer"]) for run in own)
    settings = source.get("settings", {})
    details = [
        f"revision {source['revision']}",
        settings.get("member"),
        settings.get("kind") == "input_embeddings" and "input embeddings only",
        f"layer{'s' * (len(layers) > 1)} {_listed(layers)}",
        "tokens taken by position" if settings.get("alignment") == "token_position" else POOLINGS[source["pooling"]],
        settings.get("special_tokens") is False and "no special tokens",
        settings.get("bos_token") and "beginning-of-sequence token first",
        source["precision"],
    ]
    return f"{source['model']} ({'; '.join(filter(None, details))})"


def _architecture(hidden: list[int]) -> str:
    if not hidden:
        return "no hidden layer"
    return f"{len(hidden)} hidden ReLU layer{'s' * (len(hidden) > 1)} of {hidden[0]:,} units"


def _distinct(values: Any) -> list[str]:
    return list(dict.fromkeys(values))


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
