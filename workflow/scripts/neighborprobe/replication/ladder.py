"""From the config's own protocol to the released one, a setting at a time.

Every rung is made of an encoder and a classifier like any other, and goes through the same rules.
"""

from typing import Any, NamedTuple

from neighborprobe.config.encoders import EncoderDefinition
from neighborprobe.config.experiment import Config
from neighborprobe.config.protocols import variant_name


class Rung(NamedTuple):
    setting: str  # the one that was turned last
    encoder: str
    definition: EncoderDefinition
    training: dict[str, Any]  # what differs from the config's
    run_filter: str

    def classifier(self, config: Config, position: str) -> str:
        """A slow protocol is run one position at a time."""
        return variant_name(config.main_classifier, self.training | {"at": position})

    def probe_settings(self, config: Config) -> dict[str, Any]:
        precision = (config.replication.precision if self.training else None) or config.training.precision
        return config.probe_settings(config.main_classifier) | self.training | {"precision": precision}


def ladder(config: Config, encoder: str) -> list[Rung]:
    """Starts with the corrected protocol and ends with the released one. Settings that do not apply are left out."""
    rungs = [Rung("corrected", encoder, config.encoder_definitions[encoder], {}, "none")]
    for key, value in config.replication.as_released:
        last = rungs[-1]._replace(setting=f"{key}: {str(value).lower()}")
        if changes := _encoder_changes(last.definition, key, value):
            definition = last.definition.model_copy(update=changes)
            rungs.append(last._replace(encoder=variant_name(last.encoder, {key: value}), definition=definition))
        elif getattr(config.training, key, value) != value:
            rungs.append(last._replace(training=last.training | {key: value}))
        elif key == "run_filter" and value != "none":
            rungs.append(last._replace(run_filter=value))
    return rungs


def _encoder_changes(definition: EncoderDefinition, key: str, value: Any) -> dict[str, Any]:
    """What a setting of the protocol changes in this encoder's definition."""
    wanted = {key: value}
    if key == "elmo_layer" and definition.kind == "elmo" and value is not None:
        wanted = {"layers": [value]}
    elif key == "special_tokens" and not value:
        wanted["bos_token"] = False
    return {name: new for name, new in wanted.items() if getattr(definition, name, new) != new}


def released_cells(config: Config) -> list[tuple[str, str, str]]:
    """The (encoder, task, position) of each cell to run as released, among those selected."""
    selected = [(e, task, p) for task in config.tasks for e in config.encoders for p in config.positions(task)]
    return [cell for cell in selected if config.replication.cells == "all" or cell in config.replication.cells]
