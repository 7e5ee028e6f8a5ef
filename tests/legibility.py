"""Finds text that leaves the page, runs into other text, or lies on a panel that is not its own."""

import numpy as np
from matplotlib.path import Path

from neighborprobe.figures.style import saving_style

# In inches: boxes that only touch do not overlap.
SLACK = 0.004


@saving_style()
def faults(figure):
    figure.draw_without_rendering()
    page, slack = figure.bbox, SLACK * figure.dpi
    panels = {axes: axes.get_window_extent() for axes in figure.axes}
    found = [f"panel {i} is clipped" for i, box in enumerate(panels.values()) if not _holds(page, box, slack)]
    found += [
        f"panels {j} and {i} overlap"
        for i, box in enumerate(panels.values())
        for j, other in enumerate(list(panels.values())[:i])
        if box.padded(-slack).overlaps(other)
    ]
    items = [(text, owner) for text, owner in _texts(figure) if text.get_visible() and text.get_text().strip()]
    outlines = [_outline(text, slack) for text, _ in items]
    low, high = (np.array([end(outline.vertices, axis=0) for outline in outlines]) for end in (np.min, np.max))
    for i, ((text, owner), outline) in enumerate(zip(items, outlines, strict=True)):
        name = repr(text.get_text())
        if (low[i] < page.min).any() or (high[i] > page.max).any():
            found.append(f"{name} is clipped")
        near = np.flatnonzero(((low[:i] < high[i]) & (high[:i] > low[i])).all(axis=1))
        found += [f"{name} overlaps {items[j][0].get_text()!r}" for j in near if outline.intersects_path(outlines[j])]
        if any(axes is not owner and outline.intersects_bbox(box) for axes, box in panels.items()):
            found.append(f"{name} lies on another panel")
    return found


def texts(figure):
    return [text.get_text() for text, _ in _texts(figure) if text.get_visible() and text.get_text()]


def _texts(figure):
    """Each with the panel that it belongs to."""
    for legend in figure.legends:
        yield from ((text, None) for text in [legend.get_title(), *legend.get_texts()])
    yield from ((text, None) for text in figure.texts)
    for axes in figure.axes:
        own = [axes.title, *axes.texts]
        if legend := axes.get_legend():
            own += [legend.get_title(), *legend.get_texts()]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            own += [axis.label, *(tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high)]
        yield from ((text, axes) for text in own)


def _holds(outer, inner, slack):
    return (inner.min >= outer.min - slack).all() and (inner.max <= outer.max + slack).all()


def _outline(text, slack):
    """The box of slanted text is slanted too."""
    x0, y0, x1, y1 = text.get_window_extent().padded(-slack).extents
    corners = [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
    if text.get_rotation() == 45:
        text.set_rotation(0)
        side = (text.get_window_extent().height - 2 * slack) / np.sqrt(2)
        text.set_rotation(45)
        corners = [(x0 + side, y0), (x1, y1 - side), (x1 - side, y1), (x0, y0 + side)]
    return Path([*corners, corners[0]], closed=True)
