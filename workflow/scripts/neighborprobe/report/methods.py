"""The report's methods. Probes and encoders are described from their run files, and the rest from the config."""

from collections.abc import Iterator
from typing import Any

from neighborprobe import __version__
from neighborprobe.analysis.intervention_tables import SMALLEST_SHARE
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.suites import suites_of
from neighborprobe.analysis.task import Task
from neighborprobe.config import Config
from neighborprobe.config.encoders import EncoderDefinition
from neighborprobe.config.interventions import METHODS, RESIDUAL, SITE_NAMES, deciding_methods
from neighborprobe.config.routes import ANSWER
from neighborprobe.config.treebanks import Word
from neighborprobe.report.names import encoder_name, position_name
from neighborprobe.report.tasks import describe_label, describe_sizes
from neighborprobe.report.wording import counted, distinct, layers, listed, quoted
from neighborprobe.stimuli.sources import task_source
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.sentences import Scored

SCHEDULES = {
    "adaptive": (
        "with minibatch Adam until the training loss was near its minimum or a step limit was reached, "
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
    paragraphs = [[_software(runs), *_aims(results), *_sentences(results)], list(_splits(results))]
    if config.probed_tasks:
        paragraphs.append([_encoders(results, runs), *_training(runs, config.seed), *_intervals(results)])
        paragraphs.append(list(_analyses(results)))
    if results.design.behavior_receipts:
        paragraphs.append([*_behavior(results), *_scores(results), *_interventions(results)])
    if results.design.route_receipts:
        paragraphs.append(list(_routes(results)))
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
    if labels := distinct(describe_label(results, name) for name in results.config.probed_tasks):
        yield f"From the vector of one word, a probe predicted {listed(labels, last='or')}."


def _sentences(results: Results) -> Iterator[str]:
    """Say where each task's sentences are from, and which of their words were probed."""
    config, origins = results.config, {}
    for name, task in results.tasks(config.tasks).items():
        origins[name] = f"{describe_sizes(task)}, {_origin(config, name)}"
        if name in config.probed_tasks:
            origins[name] += f", and we probed {listed(task.sentences.positions)}"
    for text, tasks in _tasks_by_text(origins):
        yield f"For {tasks} there were {text}."
    if _tasks_that_score(results, "answers"):
        yield (
            f"The model predicted the word at the blank ({BLANK}) or, in a sentence without one, the next word. "
            "A masked model saw its mask token there, and a left-to-right model only the words before it."
        )
    if any(not task.sentences.present.all() for task in results.tasks(config.probed_tasks).values()):
        yield "Each position was trained and tested on the sentences that have a word there."


def _origin(config: Config, name: str) -> str:
    source = task_source(config, name)
    if source.is_generated:
        texts = distinct(quoted(template.text) for template in config.recipe(name).templates.values())
        return f"generated from a lexicon and the {'templates' if len(texts) > 1 else 'template'} {listed(texts)}"
    if name in config.treebanks:
        words = config.treebanks[name].words.items()
        return f"{source.description} ({'; '.join(f'{word}: {_traits(traits)}' for word, traits in words)})"
    return source.description


def _traits(word: Word) -> str:
    """Write what a treebank's pattern asks of a word, with the keys of its config."""

    def written(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key} {written(each)}" for key, each in value.items())
        return " or ".join(value) if isinstance(value, list) else str(value)

    return written(word.model_dump(exclude_defaults=True)) or "any word"


def _splits(results: Results) -> Iterator[str]:
    """Say how the tasks were cross-validated, and what probes never saw in training."""
    config, tasks = results.config, results.tasks(results.config.probed_tasks)

    def among(names: list[str]) -> str:
        return "" if len(names) == len(tasks) else f" in {listed(names)}"

    if folded := [name for name, task in tasks.items() if task.fold_count > 1]:
        counts = {name: f"{tasks[name].fold_count} folds" for name in folded}
        folds = counts[folded[0]]
        if len(set(counts.values())) > 1:
            folds = listed(f"{count} ({names})" for count, names in _tasks_by_text(counts))
        yield (
            f"Probes were cross-validated{among(folded)}: the sentences were divided into {folds}, and each "
            "run was tested on one fold, in turn, and trained on the others. A sentence's accuracy is the mean over "
            "the runs that tested it, and we report the mean over sentences."
        )
        if any(tasks[name].has_targets and tasks[name].is_identity for name in folded):
            yield "Where the label is the word's identity, the folds share their target words."
        if config.runs < max(tasks[name].fold_count for name in folded):
            yield f"With {counted(config.runs, 'run')}, the sentences of the other folds were never tested by a probe."
    if single := [name for name in tasks if name not in folded]:
        yield f"There was a single split into training and test sentences{among(single)}."
    identity = [name for name, task in tasks.items() if task.has_targets and task.is_identity]
    if unseen := [name for name, task in tasks.items() if _tests_unseen_lemmas(task)]:
        where = ", identity tasks apart" if identity and len(unseen + identity) == len(tasks) else among(unseen)
        yield f"No probe was tested on a target lemma that it had been trained on{where}."


def _tests_unseen_lemmas(task: Task) -> bool:
    if not task.has_targets or task.is_identity:
        return False
    sentences, lemmas = task.sentences, task.sentences.column("target_lemma")
    return all(
        set(lemmas[sentences.folds == fold]).isdisjoint(lemmas[sentences.training_rows(fold)])
        for fold in range(task.fold_count)
    )


def _named(results: Results, encoder: str, details: str) -> str:
    """Give an encoder's title with its details, and with its key if a reader could not guess that."""
    title = encoder_name(results, encoder)
    key = "" if title.casefold() == encoder.casefold() else f"{encoder} in the tables; "
    return f"{title} ({key}{details})"


def _encoders(results: Results, runs: list[dict[str, Any]]) -> str:
    names = distinct(run["encoder"] for run in runs)
    details = {name: _encoder([run for run in runs if run["encoder"] == name]) for name in names}
    described = listed(_named(results, name, details[name]) for name in names)
    return f"The encoders were {described}." if len(names) > 1 else f"The encoder was {described}."


def _encoder(runs: list[dict[str, Any]]) -> str:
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
    if settings.get("bos_token") is True:
        details.append("beginning-of-sequence token first")
    return "; ".join([*details, source["precision"]])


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
        yield "Whitening was left out where that did clearly better on a held-out fifth of the training data."
    yield f"All runs are reported, and their seeds derive from seed {seed}."


def _architecture(hidden: list[int]) -> str:
    return f"{counted(len(hidden), 'hidden ReLU layer')} of {hidden[0]:,} units" if hidden else "no hidden layer"


def _intervals(results: Results) -> Iterator[str]:
    yield "Chance is the share of the commonest test label. Intervals over runs are 95% percentile bootstrap intervals."
    lacking = results.selected_probes.tasks_without_intervals()
    tasks = [name for name in results.config.probed_tasks if name not in lacking]
    if tasks:
        identity = [name for name in tasks if results.task(name).is_identity]
        units = "groups of near-duplicate target lemmas"
        if identity == tasks:
            units = "contexts"
        elif identity:
            units += " (contexts in an identity task)"
        yield (
            f"Confidence intervals over words (95%) come from a Bayesian bootstrap over runs and {units}. So that a "
            "perfect score on few words still has an interval, the bootstrap adds one pseudo-observation, which is "
            "wrong for the lower limit and right for the upper."
        )
        if (folds := max(results.task(name).fold_count for name in tasks)) > 1:
            yield (
                "Folds share training data, so their errors are correlated. We therefore doubled the bootstrap "
                "variance. For the lower limit of an accuracy p, the factor falls from 2 at 50% to 1 at 100%, as "
                "1 + 4p(1 \N{MINUS SIGN} p). neighborprobe's documentation checks the coverage by simulation."
            )
            if results.config.runs < folds:
                yield (
                    "With r runs and k > r folds, this increase in variance was scaled by "
                    "(r \N{MINUS SIGN} 1)/(k \N{MINUS SIGN} 1)."
                )
        yield (
            "We call an accuracy above chance if its whole interval over words is, with no correction for multiple "
            "comparisons."
        )
    yield "Each figure names the interval that it shows."


def _analyses(results: Results) -> Iterator[str]:
    config, analysis = results.config, results.config.analysis
    if with_gain := results.gain_baselines(config.probed_tasks):
        yield (
            f"In {listed(with_gain)}, the gain is the accuracy less that of the same probe on the model's "
            "context-free vectors of the same words. A gain is shown if its paired 95% interval lies above zero."
        )
    if analysis.conditions:
        yield "The same probes were also scored apart on each condition's test sentences."
    if analysis.baselines:
        yield f"As baselines we took {listed(BASELINES[name] for name in analysis.baselines)}."
    if analysis.comparisons:
        yield (
            "Differences were tested by a two-sided t test with errors clustered by target word, and their 95% "
            "intervals are what that test does not reject. Its p is corrected by Holm's method within each table."
        )
    if analysis.chance_test:
        yield (
            "The p-values against chance come from the intervals over words, and are corrected over all cells by "
            "Holm's and by Benjamini and Hochberg's method."
        )
    for name in analysis.measures:
        text = MEASURES.get(name, "We also took the measure '{name}', with {probes} for each fit.")
        yield text.format(name=name, probes=counted(analysis.runs, "probe"))
        if name in MEASURES and any(task.fold_count > 1 for task in results.tasks(config.probed_tasks).values()):
            yield "It was taken on the first fold's training sentences."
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


def _tasks_that_score(results: Results, scored: Scored) -> list[str]:
    return [name for name, task in results.tasks(results.config.tasks).items() if task.sentences.scored == scored]


def _behavior(results: Results) -> Iterator[str]:
    """Say which models were scored, and how their accuracies were judged."""
    design, table = results.design, results.tables["behavior"]
    models = listed(_named(results, name, _model(design.encoders[name])) for name in design.language_models)
    yield f"In {listed(design.predicting_tasks)}, we scored the behavior of {models}."
    if table.unscored[table.encoder.isin(design.language_models)].any():
        yield "Rows that a model could not score were left out, and are counted beside its numbers."
    yield (
        "Confidence intervals of behavior (95%) come from a Bayesian bootstrap over target words, in which words that "
        "share a minimal pair are resampled together, or over pairs or items in a task without target words. We say "
        "that a model does a task if the whole interval of its accuracy lies above chance."
    )
    if _tasks_that_score(results, "answers"):
        yield (
            "At a blank, we ask the same of its balanced accuracy (the mean over labels). Tasks with a blank in "
            "minimal pairs have a rule of their own. There, balanced accuracy must exceed 50%, and the log-odds must "
            "move the right way in significantly more than half of the pairs."
        )
    if "behavior_comparisons" in results.tables and not results.config.probed_tasks:
        yield (
            "Differences were tested by a two-sided t test with errors clustered by the same units, and its p is "
            "corrected by Holm's method."
        )


def _scores(results: Results) -> Iterator[str]:
    """Define the score of each kind of task that the study has."""
    design = results.design
    settings = {name: design.encoders[name].model_dump() for name in design.language_models}
    if tasks := _tasks_that_score(results, "answers"):
        yield (
            f"In {listed(tasks)}, a model is right if the log-odds of the expected word against its foil are positive. "
            "The foil is the wrong word that it is compared with. Each of the two was tokenized within its sentence. "
            "If either has several tokens, we summed their log-probabilities and, for a left-to-right model and a "
            "text with spaces, added the log-probability that a word boundary follows."
        )
    if tasks := _tasks_that_score(results, "sentences"):
        yield (
            f"In {listed(tasks)}, a model is right if it gives the good sentence the higher score. A left-to-right "
            "model's score is the sum of its tokens' log-probabilities. A masked model's is the pseudo-log-likelihood: "
            "each token was scored under a mask, with the later pieces of its word masked too (Kauf and Ivanova, 2023)."
        )
        if original := [name for name, own in settings.items() if own.get("pseudo_likelihood") == "original"]:
            yield f"For {listed(original)}, only the token itself was masked."
    if suites := _tasks_that_score(results, "regions"):
        metrics = distinct(each.metric for name in suites for each in suites_of(results.task(name).sentences).values())
        yield (
            f"In {listed(suites)}, a region's surprisal is the {listed(metrics, last='or')} of its tokens' surprisals "
            "in bits, which only a left-to-right model has. Each prediction was judged on each item, and accuracy is "
            "the share that hold. Chance is how often they hold for random surprisals."
        )
    if tasks or suites:
        without = [name for name, own in settings.items() if own.get("bos_token") is False]
        if len(without) < len(settings):
            others = f". None was added for {listed(without)}" if without else ""
            yield f"A left-to-right model that has a beginning-of-sequence token read it before each sentence{others}."
        else:
            yield "We added no beginning-of-sequence token to the sentences."


def _model(definition: EncoderDefinition) -> str:
    # An extension may define a kind of language model, so the definition's class is not known here.
    settings = definition.model_dump()
    return f"{settings['model']}, revision {settings['revision']}" if settings["revision"] else str(settings["model"])


def _interventions(results: Results) -> Iterator[str]:
    settings, methods = results.config.interventions, results.config.interventions.methods
    if not methods:
        return
    changes = []
    for method in methods:
        change = METHODS[method].description.format(**dict(settings))
        changes.append(f"{change} ({method})")
    yield f"At one layer and position at a time, the vector of the word's last piece was {'; or '.join(changes)}."
    has_swaps = any(METHODS[method].swaps for method in methods)
    if has_swaps:
        yield "A swap is activation patching, and the paired sentence is the other one of a minimal pair."
    if settings.sites != [RESIDUAL]:
        yield f"That was done in {listed(SITE_NAMES[site] for site in settings.sites)}."
    for name, positions in settings.together.items():
        yield f"For {quoted(name)}, the vectors of {listed(positions)} were changed at once."
    trained = [METHODS[method] for method in methods if METHODS[method].needs == "training"]
    if fitted := distinct("directions" if method.swaps else "erasers" for method in trained):
        tasks = results.tasks(results.design.intervened_tasks).values()
        # A split that the user gave may have a word on both sides.
        unseen = "target words" if all(map(_tests_unseen_lemmas, tasks)) else "rows"
        yield (
            f"We fitted the {listed(fitted)} on training data, and measured their effects on held-out {unseen}. "
            "The confidence intervals treat the fits as fixed."
        )
        if any(task.fold_count > 1 for task in tasks):
            yield "Because folds share training data, we doubled the variance of these effects."
    yield (
        f"An effect is the mean fall in {settings.score_name} on the test sentences, with a confidence interval "
        "computed as for behavior."
    )
    if (deciding := deciding_methods(methods)) and settings.is_in_log_odds:
        if has_swaps:
            yield "A swap has a full effect if it turns the model's mean log-odds from +x into -x."
        if not all(METHODS[method].swaps for method in methods):
            yield "An erasure has a full effect if it brings the model's mean log-odds to zero."
        yield (
            "A vector counts as used if its effect's interval lies above zero and the effect is at least "
            f"{SMALLEST_SHARE:.0%} of a full one, and as unused if the whole interval is closer to zero than that. "
            "Otherwise its use is undecided, as it is if the model is not shown to do the task or a control failed. "
            "Vectors whose effect is zero by construction are not counted."
        )
        if len(deciding) > 1:
            yield f"Of {listed(deciding)}, the first that is defined for a task gave the verdict."


def _routes(results: Results) -> Iterator[str]:
    settings = results.config.routes
    yield (
        "A message is what one attention head adds to one word from another: the attention weight times the value, "
        "summed over the sender's pieces, at the receiver's last piece. To patch one, we replaced it with its value in "
        "the paired sentence, and recomputed the rest of the forward pass."
    )
    if ANSWER in settings.read:
        yield "An effect on the answer is the mean fall in the model's log-odds of the expected word against its foil."
    if positions := [position_name(results, read) for read in settings.read if read != ANSWER]:
        yield (
            f"An effect on a probe at {listed(positions, last='or')} is the mean fall in its log-odds of the "
            "sentence's label against the paired sentence's. That probe is linear, reads the deepest probed layer, "
            "and was trained without the sentence's fold."
        )
    yield "We give effects in percent of the fall when the model reads the paired sentence instead."
    yield (
        f"We chose up to {counted(settings.messages, 'message')} by a gradient estimate of their absolute effects, "
        "and patched each to get its exact effect. Their confidence intervals are not corrected for that selection."
    )
    if settings.sentences:
        yield f"About {counted(settings.sentences, 'sentence')} of each larger task were traced, in whole pairs."
    if settings.heads:
        yield "We also patched the whole output of every head at every position."
    yield (
        "For circuits, the strongest messages were chosen for each fold on the other folds, and patched "
        "together. As many random messages served as a baseline."
    )
