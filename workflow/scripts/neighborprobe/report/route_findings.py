"""The sentences that say by which route a label travels. They name the messages that the figure draws."""

from collections.abc import Callable, Iterator

import pandas as pd

from neighborprobe.analysis.results import Results
from neighborprobe.analysis.route_tables import shown_route, why_no_route
from neighborprobe.config.routes import ANSWER
from neighborprobe.reasons import Reason
from neighborprobe.report.names import WordNames, choice_name, encoder_name, label_name
from neighborprobe.report.wording import counted, layers_among, listed, rounded, with_interval
from neighborprobe.storage.routes import REST

CAUTION = "Caution: a control failed, so do not trust this route."
# A sentence names so many legs of a route, each from one word to another, and none that is much weaker than the first.
MOST_LEGS, WEAKEST_LEG = 3, 0.2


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
        """Yield the routes to the other places, and the strongest message of each route."""
        headline = self.headline(task, encoder)
        for read in self._reads(task, encoder):
            if (route := self._route(task, encoder, read)) != headline:
                yield route
            # The strongest need not be drawn, since the circuits go by the gradient's estimate.
            rows, (_, circuit) = self._rows("routes", task, encoder, read), self._shown(task, encoder, read)
            if len(messages := rows[rows["rank"].notna() & rows.share_ci_low.notna() & (rows.ci_low > 0)]):
                best, name = messages.loc[messages.share.idxmax()], self._namer(task, encoder)
                text = (
                    f"On the way to {self._end(task, encoder, read)}, the strongest message in "
                    f"{encoder_name(self.results, encoder)} is that of head {best['head']:.0f} in layer "
                    f"{best.layer:.0f}, {_way(name, best['from'], best.to)}. Alone it has "
                    f"{with_interval(best.share, best.share_ci_low, best.share_ci_high)} of a full effect."
                )
                if circuit is not None:
                    random = counted(int(circuit.messages), "random message")
                    text += f" Swapping {random} has {rounded(circuit.random_share, 0)}%."
                yield text

    def _route(self, task: str, encoder: str, read: str) -> str:
        model, label = encoder_name(self.results, encoder), label_name(self.results, task)
        (messages, circuit), end = self._shown(task, encoder, read), self._end(task, encoder, read)
        if messages.empty:
            cause = why_no_route(self._rows("routes", task, encoder, read))
            return f"In {model}, no route of {label} to {end} could be traced. {cause}"
        legs = self._legs(task, encoder, read, messages[messages.ci_low > 0])
        if circuit is None:
            text = f"In {model}, the strongest messages that carry {label} to {end} go {legs}."
            text = text if legs else f"In {model}, no single message is shown to carry {label} to {end}."
        else:
            count, share = int(circuit.messages), with_interval(circuit.share, circuit.ci_low, circuit.ci_high)
            subject = f"{counted(count, 'attention message')} {'carries' if count == 1 else 'together carry'}"
            text = f"In {model}, {subject} {share} of {label} to {end}"
            if circuit.ci_low <= 0:
                text = f"In {model}, the strongest messages are not shown to carry {label} to {end}: they have {share}"
            elif legs:
                text += f": the strongest {'goes' if count == 1 else 'go'} {legs}"
            text += "."
        return f"{text} {CAUTION}" if messages.note.map(Reason.ROUTE_CONTROL_FAILED.is_in).any() else text

    def _legs(self, task: str, encoder: str, read: str, messages: pd.DataFrame) -> str:
        """Write "from a to b (layers 4 and 5) and from b to c (layer 9)", the lowest layers first."""
        name = self._namer(task, encoder)
        depth = next(record.layers for record in self.results.routes(task, encoder) if record.read == read)
        # Single shares need not add up, so their sums only choose the legs.
        legs = [own for _, own in messages.groupby(["from", "to"])]
        legs.sort(key=lambda own: -own.share.sum())
        legs = [own for own in legs[:MOST_LEGS] if own.share.sum() >= WEAKEST_LEG * legs[0].share.sum()]
        parts = []
        for own in sorted(legs, key=lambda own: own.layer.mean()):
            way = _way(name, own["from"].iloc[0], own.to.iloc[0])
            layers = layers_among(set(own.layer), range(1, depth + 1)).removeprefix("in ")
            parts.append(f"{way} ({layers})" if layers else way)
        return listed(parts)

    def _namer(self, task: str, encoder: str) -> Callable[[str], str]:
        names = WordNames(self.results, task, encoder)
        is_masked = self.results.contexts[encoder] == "both"
        blank = "the blank" if is_masked else "the word before the blank"
        # Routes have two senders that may be no positions of the task.
        return lambda position: names.listed([position]) or ("the other tokens" if position == REST else blank)

    def _end(self, task: str, encoder: str, read: str) -> str:
        if read == ANSWER:
            return f"its choice {choice_name(self.results, task)}"
        return f"a probe at {self._namer(task, encoder)(read)}"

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
