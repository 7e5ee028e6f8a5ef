"""The report's methods. Probes and encoders are described from their run files, and the rest from the config."""

from collections.abc import Iterator
from typing import Any

from neighborprobe import __version__
from neighborprobe.analysis.intervention_tables import ERASURES, SMALLEST_SHARE
from neighborprobe.analysis.results import Results
from neighborprobe.config.design import Design
from neighborprobe.config.encoders import EncoderDefinition
from neighborprobe.config.interventions import METHODS, deciding_methods
from neighborprobe.report.tasks import describe_label, describe_sizes
from neighborprobe.report.wording import counted, distinct, layers, listed, quoted
from neighborprobe.stimuli.sources import task_source

SCHEDULES = {
    "adaptive": (
        "with minibatch Adam until the training loss neared its floor or the steps ran out, "
        "on inputs that were centred and partly whitened"
    ),
    "minibatch": "with Adam (learning rate 0.001) for 10 epochs in batches of 200",
    "authors": "with Adam (learning rate 0.001) for 1,000 full-batch steps",
}
POOLINGS = {"last": "last piece", "first": "first piece", "mean": "mean over pieces", "word": "whole words"}
BASELINES = {
    "majority": "the commonest label",
    "random_weights": "each network with one draw of untrained weights",
    "layer0": "each network's embedding layer",
    "context_free": "each network's context-free vectors",
}
MEASURES = {
    "folds": "Accuracy was also cross-validated over {count} folds of whole lemmas, with {probes} for each fold.",
    "selectivity": (
        "Selectivity (Hewitt and Liang, 2019) is accuracy minus that on random labels for the target words, "
        "both within the training sentences, with {probes} for each."
    ),
    "description_length": (
        "Description length (Voita and Titov, 2020) is that of an online code for the training labels, "
        "in blocks that double in size, with {probes} for each block."
    ),
}


def describe_methods(results: Results) -> list[str]:
    """Return the paragraphs of the methods. An analysis is described only if it ran."""
    config = results.config
    runs = results.probes(config.probed_tasks, results.design.with_gain_baselines).runs
    paragraphs = [[_software(runs), *_aims(results), *_sentences(results)]]
    if config.probed_tasks:
        paragraphs.append([_encoders(runs), *_training(runs, config.seed), *_intervals(results)])
        paragraphs.append(list(_analyses(results)))
    if results.design.behavior_receipts:
        paragraphs.append([_behavior(results.design), *_interventions(results.design)])
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def _tasks_by_text(texts: dict[str, str]) -> list[tuple[str, str]]:
    """Turn a text for each task into each distinct text and a list of its tasks."""
    return [(text, listed(task for task in texts if texts[task] == text)) for text in distinct(texts.values())]


def _software(runs: list[dict[str, Any]]) -> str:
    text = f"We used neighborprobe {__version__}, which implements the method of Klafka and Ettinger (2020)"
    if versions := {f"{name} {version}" for run in runs for name, version in run.get("versions", {}).items()}:
        text += f", with {listed(sorted(versions))}"
    return f"{text}."


def _aims(results: Results) -> Iterator[str]:
    def in_tasks(texts: dict[str, str]) -> str:
        return "; ".join(f"{text} in {tasks}" for text, tasks in _tasks_by_text(texts))

    if probed := results.tasks(results.config.probed_tasks):
        labels = {name: describe_label(results, name) for name in probed}
        yield f"From the vector of one word, a probe predicted {in_tasks(labels)}."
        positions = {name: listed(map(quoted, task.sentences.positions)) for name, task in probed.items()}
        yield f"The probed words were {in_tasks(positions)}."


def _sentences(results: Results) -> Iterator[str]:
    config = results.config
    origins = {
        name: f"{describe_sizes(results.task(name))}, {task_source(config, name).description}" for name in config.tasks
    }
    for text, tasks in _tasks_by_text(origins):
        yield f"For {tasks} there were {text}."
    probed = results.tasks(config.probed_tasks)
    with_unseen_lemmas = []
    for name, task in probed.items():
        lemmas = task.sentences.column("target_lemma")
        if task.has_targets and not task.is_identity and set(lemmas[task.in_test]).isdisjoint(lemmas[~task.in_test]):
            with_unseen_lemmas.append(name)
    if with_unseen_lemmas:
        is_all = 1 < len(with_unseen_lemmas) == len(config.tasks)
        tasks = "any task" if is_all else listed(with_unseen_lemmas, last="or")
        yield f"No test lemma of {tasks} was a target in its training set."
    if gapped := [name for name, task in probed.items() if not task.sentences.present.all()]:
        yield f"In {listed(gapped)}, each position was trained and tested on the sentences that have a word there."


def _encoders(runs: list[dict[str, Any]]) -> str:
    names = distinct(run["encoder"] for run in runs)
    described = listed(_encoder(name, [run for run in runs if run["encoder"] == name]) for name in names)
    return f"The encoders were {described}." if len(names) > 1 else f"The encoder was {described}."


def _encoder(name: str, runs: list[dict[str, Any]]) -> str:
    source = runs[0]["embeddings"]
    settings = source.get("settings", {})
    details = [source["model"], f"revision {source['revision']}"]
    if settings.get("member"):
        details.append(settings["member"])
    if settings.get("kind") == "input_embeddings":
        details.append("input embeddings only")
    if settings.get("random_seed") is not None:
        details.append("random weights")
    details.append(layers(run["layer"] for run in runs))
    by_position = settings.get("alignment") == "token_position"
    details.append("tokens taken by position" if by_position else POOLINGS[source["pooling"]])
    if settings.get("special_tokens") is False:
        details.append("no special tokens")
    if settings.get("bos_token"):
        details.append("beginning-of-sequence token first")
    return f"{name} ({'; '.join([*details, source['precision']])})"


def _training(runs: list[dict[str, Any]], seed: int) -> Iterator[str]:
    settings = runs[0]["settings"]
    kinds = distinct(f"{_architecture(run['settings']['hidden'])} ({run['classifier']})" for run in runs)
    loss = "cross-entropy after a ReLU on the logits" if settings["relu_on_logits"] else "cross-entropy"
    hardware = distinct("{precision} on {device}".format(**run["settings"]) for run in runs)
    yield (
        f"For each task, layer and position we trained {counted(len({run['run'] for run in runs}), 'probe')} with "
        f"{' and as many with '.join(kinds)}, on {loss}, {SCHEDULES[settings['schedule']]} ({listed(hardware)})."
    )
    # A probe that took no step had nothing to learn, and so nothing to whiten. A linear one has no pilot.
    if settings["schedule"] == "adaptive" and any(
        strength == 0 and run["steps"][position] and run["settings"]["hidden"]
        for run in runs
        for position, strength in run.get("whitening", {}).items()
    ):
        yield "Some cells had inputs only centred, which did clearly better on a held-out fifth of the training data."
    yield f"All runs are reported, and their seeds derive from seed {seed}."


def _architecture(hidden: list[int]) -> str:
    return f"{counted(len(hidden), 'hidden ReLU layer')} of {hidden[0]:,} units" if hidden else "no hidden layer"


def _intervals(results: Results) -> Iterator[str]:
    yield "Chance is the share of the commonest test label. Intervals over runs are 95% percentile bootstraps."
    lacking = results.selected_probes.tasks_without_intervals()
    tasks = [name for name in results.config.probed_tasks if name not in lacking]
    if results.config.analysis.word_intervals and tasks:
        identity = [name for name in tasks if results.task(name).is_identity]
        units = "groups of near-duplicate test lemmas"
        if identity == tasks:
            units = "test contexts"
        elif identity:
            units += f" (test contexts in {listed(identity)})"
        yield (
            f"Intervals over words are 95% Bayesian bootstraps over runs and {units}, "
            "with one more unit that is wholly right or wholly wrong."
        )
    yield "Each figure names the interval that it shows."


def _analyses(results: Results) -> Iterator[str]:
    config, analysis = results.config, results.config.analysis
    if with_gain := results.gain_baselines(config.probed_tasks):
        yield (
            f"In {listed(with_gain)}, the gain is the accuracy less that of the same probe on the model's "
            "context-free vectors of the same words, with Newcombe's paired 95% interval over runs and test lemmas."
        )
    if analysis.conditions:
        yield "The same probes were also scored apart on each condition's test sentences."
    if analysis.baselines:
        yield f"As baselines we took {listed(BASELINES[name] for name in analysis.baselines)}."
    if analysis.comparisons:
        yield (
            "Differences have Newcombe's 95% interval over test lemmas, paired where both sides have a lemma, and a "
            "two-sided t test with errors clustered by lemma and the variance between runs added. "
            "Its p is corrected by Holm's method within each table."
        )
    if analysis.chance_test:
        yield (
            "Each cell was tested against chance by permuting the labels among the test words, "
            "with Holm's correction over all cells."
        )
    for name in analysis.measures:
        text = MEASURES.get(name, "We also took the measure '{name}', with {probes} for each fit.")
        yield text.format(name=name, probes=counted(analysis.runs, "probe"), count=analysis.folds)
    for entry in analysis.transfer:
        yield (
            f"The probes of {entry.train} were also scored on {listed(entry.test)}, "
            "without the test sentences whose text or target word they had been trained on."
        )
    if config.release:
        replication = config.replication
        protocol = listed(f"{key} {str(value).lower()}" for key, value in replication.as_released if value is not None)
        cells = "All cells" if replication.cells == "all" else "Chosen cells"
        yield (
            f"{cells} were also run {counted(replication.runs, 'time')} with the settings of the authors' code "
            f"({protocol}), and compared with their published accuracies."
        )


def _behavior(design: Design) -> str:
    models = listed(f"{name} ({_model(design.encoders[name])})" for name in design.language_models)
    return (
        f"In {listed(design.predicting_tasks)}, the behavior of {models} was scored by the log-odds of the expected "
        "word against its foil. Its accuracy is the share of test sentences in which that is positive, with a 95% "
        "bootstrap interval over the groups of test words that pairs join, or over pairs where a task names no target "
        "word."
    )


def _model(definition: EncoderDefinition) -> str:
    # An extension may define a kind of language model, so the definition's class is not known here.
    settings = definition.model_dump()
    return f"{settings['model']}, revision {settings['revision']}" if settings["revision"] else str(settings["model"])


def _interventions(design: Design) -> Iterator[str]:
    settings, methods = design.config.interventions, design.config.interventions.methods
    if not methods:
        return
    changes = []
    for method in methods:
        change = METHODS[method].description.format(**dict(settings))
        changes.append(f"{change} ({method})")
    yield (
        f"In {listed(design.intervened_tasks)}, at each probed layer and position, "
        f"the vector of the word's last piece was {'; or '.join(changes)}."
    )
    kinds = {"directions": {"mean", "probe", "das"}, "erasers": set(ERASURES)}
    if fitted := [kind for kind, own in kinds.items() if own.intersection(methods)]:
        yield f"{listed(fitted).capitalize()} were fitted on the training sentences."
    yield (
        f"An effect is the mean fall in {settings.score_name} on the test sentences, with an interval over the same "
        "units."
    )
    deciding = next(iter(deciding_methods(methods)), None)
    if deciding and settings.is_in_log_odds:
        yield (
            "A cell counts as readable if the interval over words of its probe's accuracy lies above chance, and "
            f"as used if the interval of the effect of '{deciding}' lies above zero and the effect is at least "
            f"{SMALLEST_SHARE:.0%} of a full one, which "
            f"{'removes' if deciding in ERASURES else 'reverses'} the model's mean log-odds."
        )
