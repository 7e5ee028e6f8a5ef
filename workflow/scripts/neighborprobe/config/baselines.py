"""Which baselines a study runs, and on which tasks.

Baselines are encoders like any other, derived from the selected ones and kept out of the paper's figures.
"""

from neighborprobe.config.encoders import EncoderDefinition, InputEmbeddings, Transformer
from neighborprobe.config.study import Config
from neighborprobe.registry import ENCODER_KINDS


def plan_baselines(config: Config) -> dict[str, dict[str, dict[str, str]]]:
    """Return, for each baseline and selected encoder, the `encoder` that serves as it or the `reason` why none does."""
    return {
        baseline: {name: _choose_baseline(baseline, name, config) for name in config.encoders if baseline != "majority"}
        for baseline in config.analysis.baselines
    }


def _choose_baseline(baseline: str, name: str, config: Config) -> dict[str, str]:
    definition = config.encoder_definitions[name]
    if baseline == "random_weights":
        if not hasattr(definition, "random_seed"):
            return {"reason": "not defined: a file of word vectors has no architecture"}
        return {"encoder": f"{name}+random"}
    if not ENCODER_KINDS[definition.kind].is_network:
        return {"reason": "not defined: this encoder has no layer but 0"}
    # A transformer's layer 0 may hold the word's place in the sentence.
    if baseline == "context_free" and isinstance(definition, Transformer):
        return {"encoder": f"{name}+static"}
    has_it = definition.layers == "all" or (isinstance(definition.layers, list) and 0 in definition.layers)
    return {"encoder": name if has_it else f"{name}+layer0"}


def gain_baselines(config: Config) -> dict[str, dict[str, str]]:
    """Return, for each task that may be judged by its gain, the baseline of each encoder that sees context."""
    planned = {name: _choose_baseline("context_free", name, config) for name in config.encoders}
    baselines = {name: plan["encoder"] for name, plan in planned.items() if "encoder" in plan}
    everywhere = "context_free" in config.analysis.baselines
    tasks = [task for task in config.probed_tasks if everywhere or config.is_real_text(task) is not False]
    return dict.fromkeys(tasks, baselines) if baselines else {}


def tentative_gain_tasks(config: Config) -> list[str]:
    """Return the datasets that get the context-free baseline only in case they turn out to have no matched pairs.

    Jobs are planned before any dataset is read, so the analysis has the last word.
    """
    if "context_free" in config.analysis.baselines:
        return []
    return [task for task in gain_baselines(config) if config.is_real_text(task) is None]


def gain_only_baselines(config: Config) -> dict[str, list[str]]:
    """Return the baselines that run only where a gain needs them, each with those tasks."""
    judged = gain_baselines(config)
    sources = {entry.train for entry in config.analysis.transfer if judged.keys() & entry.test}
    tasks = [task for task in config.probed_tasks if task in judged or task in sources]
    asked = {plan.get("encoder") for plans in plan_baselines(config).values() for plan in plans.values()}
    baselines = (name for own in judged.values() for name in own.values())
    return {name: tasks for name in baselines if name not in asked and name not in config.encoders}


def encoders_to_run(config: Config) -> dict[str, EncoderDefinition]:
    """Return each selected encoder, followed by its baselines."""
    wanted = set(config.analysis.baselines)
    if gain_baselines(config):
        wanted.add("context_free")
    encoders = {}
    for name, title in config.encoder_titles.items():
        encoders[name] = config.encoder_definitions[name].model_copy(update={"title": title})
        for baseline in sorted(wanted - {"majority"}, reverse=True):
            if (derived := _choose_baseline(baseline, name, config).get("encoder", name)) != name:
                encoders[derived] = _derive(baseline, encoders[name], config.seed)
    return encoders


def _derive(baseline: str, definition: EncoderDefinition, seed: int) -> EncoderDefinition:
    if baseline == "random_weights":
        return definition.model_copy(update={"random_seed": seed, "title": f"{definition.title}, random weights"})
    if baseline == "context_free" and isinstance(definition, Transformer):
        weights = definition.model_dump(include={"model", "revision", "trust_remote_code", "random_seed"})
        # Any one piece would hide the rest of the word, whose form the model's layers then seem to gain from context.
        title = f"{definition.title}, context-free"
        return InputEmbeddings(kind="input_embeddings", pooling="mean", title=title, **weights)
    return definition.model_copy(update={"layers": [0], "title": f"{definition.title}, layer 0"})


def multilayer_encoders(config: Config) -> dict[str, str]:
    """Return the titles of the encoders that have several layers to draw."""
    return {
        name: str(definition.title)
        for name, definition in encoders_to_run(config).items()
        if ENCODER_KINDS[definition.kind].is_network
        and (definition.layers == "all" or (isinstance(definition.layers, list) and len(definition.layers) > 1))
    }
