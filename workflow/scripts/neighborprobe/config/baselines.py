"""Baselines are encoders like any other, derived from the selected ones and kept out of the paper's figures."""

from neighborprobe.config.encoders import EncoderDefinition
from neighborprobe.config.experiment import Config
from neighborprobe.extensions import ENCODER_KINDS


def plan_baselines(config: Config) -> dict[str, dict[str, dict[str, str]]]:
    """For each baseline and selected encoder: the `encoder` that plays the baseline, or the `reason` why none does."""
    return {
        baseline: {name: _plan(baseline, name, config) for name in config.encoders if baseline != "majority"}
        for baseline in config.analysis.baselines
    }


def _plan(baseline: str, name: str, config: Config) -> dict[str, str]:
    definition = config.encoder_definitions[name]
    if baseline == "random_weights":
        if not hasattr(definition, "random_seed"):
            return {"reason": "not defined: a file of word vectors has no architecture"}
        return {"encoder": f"{name}+random"}
    if not ENCODER_KINDS[definition.kind].is_network:
        return {"reason": "not defined: this encoder has no layer but 0"}
    has_it = definition.layers == "all" or (isinstance(definition.layers, list) and 0 in definition.layers)
    return {"encoder": name if has_it else f"{name}+layer0"}


def encoders_to_run(config: Config) -> dict[str, EncoderDefinition]:
    """Each selected encoder, followed by its baselines."""
    plan, encoders = plan_baselines(config), {}
    changes: dict[str, dict[str, object]] = {"random_weights": {"random_seed": config.seed}, "layer0": {"layers": [0]}}
    for name, title in config.encoder_titles.items():
        encoders[name] = config.encoder_definitions[name].model_copy(update={"title": title})
        for baseline in sorted(plan.keys() & changes.keys(), reverse=True):
            if (player := plan[baseline][name].get("encoder", name)) != name:
                suffix = "layer 0" if baseline == "layer0" else "random weights"
                encoders[player] = encoders[name].model_copy(update=changes[baseline] | {"title": f"{title}, {suffix}"})
    return encoders


def mapped_encoders(config: Config) -> dict[str, str]:
    """The titles of the encoders that have several layers to draw."""
    return {
        name: str(definition.title)
        for name, definition in encoders_to_run(config).items()
        if ENCODER_KINDS[definition.kind].is_network
        and (definition.layers == "all" or (isinstance(definition.layers, list) and len(definition.layers) > 1))
    }
