"""Which runs the replication compares, and where the authors' files are. The rules import this, so it needs no numpy.

The ablation leads from the config's own protocol to the released one, a setting at a time. Every step is made of
an encoder and a classifier like any other, and goes through the same rules.
"""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from neighborprobe.config import Config, release
from neighborprobe.config.design import Design
from neighborprobe.config.encoders import EncoderDefinition
from neighborprobe.config.release import variant_name
from neighborprobe.errors import InputError
from neighborprobe.storage.files import read_json, whole_file


class AblationStep(NamedTuple):
    """A protocol on the way from the corrected one to the released one."""

    setting: str  # the one that was turned last
    encoder: str
    definition: EncoderDefinition
    training: dict[str, Any]  # what differs from the config's
    run_filter: str

    def classifier(self, config: Config, position: str) -> str:
        """Name the classifier for one position, since a slow protocol is run one position at a time."""
        return variant_name(config.main_classifier, self.training | {"at": position})

    def probe_settings(self, config: Config) -> dict[str, Any]:
        precision = (config.replication.precision if self.training else None) or config.training.precision
        return config.probe_settings(config.main_classifier) | self.training | {"precision": precision}


def ablation_steps(config: Config, encoder: str) -> list[AblationStep]:
    """List the protocols from the corrected one to the released one. Settings that do not apply are left out."""
    steps = [AblationStep("corrected", encoder, config.encoder_definitions[encoder], {}, "none")]
    for key, value in config.replication.as_released:
        last = steps[-1]._replace(setting=f"{key}: {str(value).lower()}")
        if changes := _encoder_changes(last.definition, key, value):
            definition = last.definition.model_copy(update=changes)
            steps.append(last._replace(encoder=variant_name(last.encoder, {key: value}), definition=definition))
        elif getattr(config.training, key, value) != value:
            steps.append(last._replace(training=last.training | {key: value}))
        elif key == "run_filter" and value != "none":
            steps.append(last._replace(run_filter=value))
    return steps


def _encoder_changes(definition: EncoderDefinition, key: str, value: Any) -> dict[str, Any]:
    """Return what a setting of the protocol changes in this encoder's definition."""
    wanted = {key: value}
    if key == "elmo_layer" and definition.kind == "elmo" and value is not None:
        wanted = {"layers": [value]}
    elif key == "special_tokens" and not value and getattr(definition, "bos_token", False) is True:
        wanted["bos_token"] = False
    return {name: new for name, new in wanted.items() if getattr(definition, name, new) != new}


def released_cells(config: Config) -> list[tuple[str, str, str]]:
    """Return the (encoder, task, position) of each cell to run as released, among those selected."""
    selected = [(e, task, p) for task in config.tasks for e in config.encoders for p in config.positions(task)]
    return [cell for cell in selected if config.replication.cells == "all" or cell in config.replication.cells]


class ComparedRuns(NamedTuple):
    """The runs of one receipt, as they count in the comparison or in the ablation."""

    receipt: str
    encoder: str  # the selected one, of which the runs may have a variant
    step: str  # the name of the protocol, or of the setting that was turned last
    run_filter: str = "none"
    position: str | None = None  # if only one counts


def comparison_plan(design: Design) -> list[ComparedRuns]:
    """List every cell under the corrected protocol, and then those that are also run as released."""
    config = design.config
    corrected = [
        ComparedRuns(_receipt(design, task, encoder, config.main_classifier), encoder, "corrected")
        for task in config.tasks
        for encoder in config.encoders
    ]
    as_released = [
        _runs_of_step(design, ablation_steps(config, encoder)[-1], encoder, task, position)._replace(step="as_released")
        for encoder, task, position in released_cells(config)
    ]
    return corrected + as_released


def ablation_plan(design: Design, most_changed_cells: str | Path) -> list[ComparedRuns]:
    """List every step for the cells that the comparison has named in the file `most_changed_cells`."""
    return [
        _runs_of_step(design, step, encoder, task, position)
        for task, encoder, position in read_json(most_changed_cells)
        for step in ablation_steps(design.config, encoder)
    ]


def receipts_of(plan: list[ComparedRuns]) -> list[str]:
    return sorted({runs.receipt for runs in plan})


def _runs_of_step(design: Design, step: AblationStep, encoder: str, task: str, position: str) -> ComparedRuns:
    is_corrected = step.encoder == encoder and not step.training
    classifier = design.config.main_classifier if is_corrected else step.classifier(design.config, position)
    receipt = _receipt(design, task, step.encoder, classifier)
    return ComparedRuns(receipt, encoder, step.setting, step.run_filter, position)


def _receipt(design: Design, task: str, encoder: str, classifier: str) -> str:
    return str(design.probe_receipts([task], [classifier], [encoder])[0])


def published_tables(config: Config) -> list[Path]:
    """Return those of the authors' result tables that exist or will be fetched."""
    folder = release.release_folder(str(config.release), config.outdir)
    paths = [folder / name for name in release.RESULT_TABLES]
    return [path for path in paths if path.exists() or path in release.fetched_files(config.release, config.outdir)]


def unpack_release(archive: Path, folder: Path) -> None:
    """Copy the sentences and the result tables out of a zip file of the authors' repository."""
    try:
        with zipfile.ZipFile(archive) as source:
            # GitHub puts everything into one folder, named after the commit.
            members = {name.partition("/")[2]: name for name in source.namelist()}
            for file in release.FILES:
                with whole_file(folder / file) as partial:
                    partial.write_bytes(source.read(members[file]))
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(
            f"{archive} is not the authors' whole repository ({error}). Set `release` to a folder."
        ) from None
