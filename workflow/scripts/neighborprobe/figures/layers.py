"""Heat maps of accuracy by layer and position."""

import pandas as pd

from neighborprobe.figures import accuracies, maps, style
from neighborprobe.figures.look import PLAIN, Look, TaskDisplay
from neighborprobe.figures.sheet import Sheet
from neighborprobe.figures.subject import Subject
from neighborprobe.figures.tasks import describe_shown


def draw_layers(subject: Subject) -> Sheet:
    (task,) = describe_shown(subject)
    names, look = subject.encoder_names, subject.look
    return draw_layer_maps(subject.summary(), task, title=subject.title, encoder_names=names, look=look)


def draw_layer_maps(
    summary: pd.DataFrame, task: TaskDisplay, *, title: str, encoder_names: dict[str, str], look: Look = PLAIN
) -> Sheet:
    """A panel for each of `encoder_names`, from one task's and classifier's rows. The palest is chance."""
    own = summary[summary.encoder.isin(list(encoder_names))].assign(task=task.name)
    rows = accuracies.shown_accuracies(own, [task], encoder_names, look.interval)
    panels = [maps.accuracy_map(name, rows[rows.encoder == encoder], task) for encoder, name in encoder_names.items()]
    with style.print_style():
        sheet = Sheet(look.width, title, [maps.target_key(task)])
        # An even number keeps each encoder beside its baseline.
        maps.draw_maps(sheet, panels, task, look, in_pairs=True)
        maps.draw_scales(sheet, [panels[0].scale])
        note = f"Bold: the {accuracies.interval_name(look.interval)} lies above chance." * bool(rows.low.notna().any())
        sheet.write(accuracies.paragraph(note, accuracies.missing_intervals(rows, [task])), style.SMALL_TYPE)
    caption = accuracies.paragraph(
        accuracies.describe_accuracies(rows, [task], encoder_names),
        "Rows are layers, and columns are words.",
        accuracies.describe_intervals("Bold numbers are above chance by their", rows, [task]),
        accuracies.describe_words([task]),
    )
    return sheet.finish(rows, caption)
