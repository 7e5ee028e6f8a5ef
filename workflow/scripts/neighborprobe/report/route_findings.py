"""The sentences that say by which route a label travels. They name the messages that the figure draws."""

from collections.abc import Callable, Iterator

import pandas as pd

from neighborprobe.analysis.results import Results
from neighborprobe.analysis.route_tables import shown_route, why_no_route
from neighborprobe.config.routes import ANSWER
from neighborprobe.reasons import Reason
from neighborprobe.report.names import WordNames, encoder_name, label_name
from neighborprobe.report.wording import layers_among, listed, rounded, with_interval
from neighborprobe.storage.routes import REST

CAUTION = "Caution: a control failed, so do not trust this route."
# A sentence names so many paths, each from one word to another, and none that is much weaker than the first.
MOST_PATHS, WEAKEST_PATH = 3, 0.2


class RouteFindings:
    """The findings about routes. There are none for a task or an encoder that was not traced."""

    def __init__(self, results: Results) -> None:
        self.results = results

    def headline(self, task: str, encoder: str) -> str:
        """Say the route to the first place that is read, or to the first that has one."""
        reads = self._reads(task, encoder)
        traced = [read for read in reads if len(self._shown(task, encoder, read)[0])]
        return self._route(task, encoder, (traced or reads)[0]) if reads else ""

    def details(self, task: str, encoder: str) -> Iterator[str]:
        """Yield the route to each place that is read, with its strongest message."""
        for read in self._reads(task, encoder):
            text, rows = self._route(task, encoder, read), self._rows("routes", task, encoder, read)
            # The strongest need not be drawn, since the circuits go by the gradient's estimate.
            if len(messages := rows[rows["rank"].notna() & rows.share_ci_low.notna() & (rows.ci_low > 0)]):
                best = messages.loc[messages.share.idxmax()]
                text += (
                    f" The strongest single message is that of head {best['head']:.0f} in layer {best.layer:.0f}, "
                    f"{_way(self._namer(task, encoder), best['from'], best.to)}, with an effect of "
                    f"{with_interval(best.share, best.share_ci_low, best.share_ci_high)}."
                )
            yield text

    def _route(self, task: str, encoder: str, read: str) -> str:
        model, label = encoder_name(self.results, encoder), label_name(self.results, task)
        messages, circuit = self._shown(task, encoder, read)
        end = "the answer" if read == ANSWER else f"a probe at {self._namer(task, encoder)(read)}"
        if messages.empty:
            cause = why_no_route(self._rows("routes", task, encoder, read))
            return f"In {model}, no route of {label} to {end} could be traced. {cause}"
        paths = self._paths(task, encoder, read, messages[messages.ci_low > 0])
        if paths and (circuit is None or circuit.ci_low > 0):
            text = f"In {model}, attention carries {label} to {end}. The strongest messages go {paths[0]}."
            if len(paths) > 1:
                text += f" Weaker ones go {listed(paths[1:])}."
        else:
            text = f"In {model}, attention is not shown to carry {label} to {end} by any one path."
        if circuit is not None:
            patched = f"top {circuit.messages:.0f} messages" if circuit.messages > 1 else "top message"
            reader, goal = ("model", "answer") if read == ANSWER else ("probe", "label")
            share = with_interval(circuit.share, circuit.ci_low, circuit.ci_high)
            text += (
                f" Patching the {patched} moves the {reader} {share} of the way to the paired sentence's {goal}, "
                f"against {rounded(circuit.random_share, 0)}% for as many random ones."
            )
        return f"{text} {CAUTION}" if messages.note.map(Reason.ROUTE_CONTROL_FAILED.is_in).any() else text

    def _paths(self, task: str, encoder: str, read: str, messages: pd.DataFrame) -> list[str]:
        """Write each path as "from a to b (layers 4 and 5)". The one with the widest arrow comes first."""
        name = self._namer(task, encoder)
        depth = next(record.layers for record in self.results.routes(task, encoder) if record.read == read)
        paths = sorted((own for _, own in messages.groupby(["from", "to"])), key=lambda own: -own.share.max())
        parts = []
        for own in paths[:MOST_PATHS]:
            # Single shares need not add up, so their sums only choose the paths.
            if own.share.sum() >= WEAKEST_PATH * paths[0].share.sum():
                way = _way(name, own["from"].iloc[0], own.to.iloc[0])
                layers = layers_among(set(own.layer), range(1, depth + 1)).removeprefix("in ")
                parts.append(f"{way} ({layers})" if layers else way)
        return parts

    def _namer(self, task: str, encoder: str) -> Callable[[str], str]:
        names = WordNames(self.results, task, encoder)
        is_masked = self.results.contexts[encoder] == "both"
        blank = "the blank" if is_masked else "the word before the blank"
        # Routes have two senders that may be no positions of the task.
        return lambda position: names.listed([position]) or ("the unprobed tokens" if position == REST else blank)

    def _reads(self, task: str, encoder: str) -> list[str]:
        design = self.results.design
        return design.route_reads[task] if (task, encoder) in design.route_receipts else []

    def _shown(self, task: str, encoder: str, read: str) -> "tuple[pd.DataFrame, pd.Series | None]":
        return shown_route(self._rows("routes", task, encoder, read), self._rows("circuits", task, encoder, read))

    def _rows(self, name: str, task: str, encoder: str, read: str) -> pd.DataFrame:
        table = self.results.tables[name]
        return table[(table.task == task) & (table.encoder == encoder) & (table.read == read)]


def _way(name: Callable[[str], str], sender: str, receiver: str) -> str:
    return f"from {name(sender)} to {'itself' if sender == receiver else name(receiver)}"
