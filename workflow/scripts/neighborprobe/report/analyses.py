"""The sentences of the methods on the further analyses. Each is there only if its analysis ran."""

from collections.abc import Iterator

from neighborprobe.analysis.use import DECIDING, ERASURES, SMALLEST_SHARE
from neighborprobe.report.study import Design
from neighborprobe.report.wording import counted, listed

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
INTERVENTIONS = {
    "whole": "swapped for that of the paired sentence",
    "mean": "swapped along the difference of the labels' means",
    "probe": "swapped along the weights of a logistic regression with C = {probe_c:g}",
    "das": (
        "swapped along a direction found by distributed alignment search in {das_steps:,} steps of {das_batch_size} "
        "sentences at a peak learning rate of {das_learning_rate:g}, beside a control with arbitrary answers"
    ),
    "random": "swapped along a random direction",
    "erase": "cleared of the label by LEACE",
    "erase_random": "cleared of a random subspace of the rank that LEACE removes",
}


def of_probes(design: Design) -> Iterator[str]:
    analysis = design.analysis
    if design.gain_tasks:
        yield (
            f"In {listed(design.gain_tasks)}, the gain is the accuracy less that of the same probe on the model's "
            "context-free vectors of the same words, with Newcombe's paired 95% interval over runs and test lemmas."
        )
    if analysis.get("conditions"):
        yield "The same probes were also scored apart on each condition's test sentences."
    if baselines := analysis.get("baselines"):
        yield f"As baselines we took {listed(BASELINES[name] for name in baselines)}."
    if analysis.get("comparisons"):
        yield (
            "Differences have Newcombe's 95% interval over test lemmas, paired where both sides have a lemma, and a "
            "two-sided t test with errors clustered by lemma and the variance between runs added. "
            "Its p is corrected by Holm's method within each table."
        )
    if analysis.get("chance_test"):
        yield (
            "Each cell was tested against chance by permuting the labels among the test words, "
            "with Holm's correction over all cells."
        )
    for name, settings in design.measures.items():
        text = MEASURES.get(name, f"We also took the measure '{name}', with {{probes}} for each fit.")
        yield text.format(probes=counted(settings["runs"], "probe"), **settings)
    for entry in analysis.get("transfer", []):
        yield (
            f"The probes of {entry['train']} were also scored on {listed(entry['test'])}, "
            "without the test sentences whose text or target word they had been trained on."
        )
    if replication := design.replication:
        protocol = listed(
            f"{key} {str(value).lower()}" for key, value in replication["as_released"].items() if value is not None
        )
        cells = "All cells" if replication["cells"] == "all" else "Chosen cells"
        yield (
            f"{cells} were also run {counted(replication['runs'], 'time')} with the settings of the authors' code "
            f"({protocol}), and compared with their published accuracies."
        )


def of_models(design: Design, probed: list[str]) -> Iterator[str]:
    if not design.behavior_lists:
        return
    models = listed(f"{name} ({model})" for name, model in design.language_models.items())
    yield (
        f"In {listed(design.behavior_lists)}, the behavior of {models} was scored by the log-odds of the expected word "
        "against its foil. Its accuracy is the share of test sentences in which that is positive, with a 95% bootstrap "
        "interval over the groups of test words that pairs join, or over pairs where a task names no target word."
    )
    if not (methods := design.interventions.get("methods")):
        return
    done = (f"{INTERVENTIONS[method].format(**design.interventions)} ({method})" for method in methods)
    yield (
        f"In {listed(task for task in design.behavior_lists if task in probed)}, at each probed layer and position, "
        f"the vector of the word's last piece was {'; or '.join(done)}."
    )
    kinds = {"directions": {"mean", "probe", "das"}, "erasers": set(ERASURES)}
    if fitted := [kind for kind, own in kinds.items() if own.intersection(methods)]:
        yield f"{listed(fitted).capitalize()} were fitted on the training sentences."
    yield "An effect is the mean fall in log-odds on the test sentences, with an interval over the same units."
    if deciding := next((method for method in DECIDING if method in methods), None):
        yield (
            "A cell counts as readable if the interval over words of its probe's accuracy lies above chance, and "
            f"as used if the interval of the effect of '{deciding}' lies above zero and the effect is at least "
            f"{SMALLEST_SHARE:.0%} of a full one, which "
            f"{'removes' if deciding in ERASURES else 'reverses'} the model's mean log-odds."
        )
