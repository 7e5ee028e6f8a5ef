"""Find a treebank task's words in a sentence."""

import difflib
from collections.abc import Iterable, Iterator

from neighborprobe.config.treebanks import LOWER_CASE, Range, Traits, Treebank
from neighborprobe.formats.letter_case import fold_case, lower_cases
from neighborprobe.stimuli.trees import Node, Tree, features

# For each word of the pattern that was found, its place among the sentence's words.
Binding = dict[str, int]
Wishes = dict[str, list[str]]


class Pattern:
    def __init__(self, treebank: Treebank) -> None:
        self.words, self.target = treebank.words, treebank.target
        self.wishes = {name: _wishes(word) for name, word in self.words.items()}
        self.exceptions = {name: _wishes(word.unless) for name, word in self.words.items() if word.unless}
        self.optional = [name for name, word in self.words.items() if word.optional]
        self.required = [self.target]
        # Words that are tied to those before them come first, which keeps the search small.
        while rest := [name for name in self.words if name not in self.required + self.optional]:
            self.required.append(max(rest, key=lambda name: sum(self._are_tied(name, b) for b in self.required)))
        self._tags: set[tuple[str, str, str, str]] = set()
        self._unfound = set(self.required)

    def _are_tied(self, first: str, second: str) -> bool:
        return first in self.words[second].anchors or second in self.words[first].anchors

    def matches(self, tree: Tree) -> Iterator[Binding]:
        """One for each target word. Of several, that with characters for all words, and then the nearest words."""
        self._tags.update((node.upos, node.xpos, node.feats, node.deprel) for node in tree.words)
        fitting = {name: self._fitting(name, tree.words) for name in self.words}
        self._unfound = {name for name in self._unfound if not fitting[name]}
        if not all(fitting[name] for name in self.required):
            return
        for target in fitting[self.target]:
            near = {name: sorted(places, key=lambda at: abs(at - target)) for name, places in fitting.items()}
            written = {name: [at for at in places if tree.spans[at]] for name, places in near.items()}
            start = {self.target: target}
            if found := self._complete(tree, start, written) or self._complete(tree, start, near):
                for name in self.optional:
                    if found.keys() >= set(self.words[name].anchors):
                        found = next(self._extended(tree, found, name, written[name]), found)
                yield found

    def _fitting(self, name: str, nodes: list[Node]) -> list[int]:
        places = list(range(len(nodes)))
        for key, allowed in self.wishes[name].items():
            places = [at for at in places if _has(nodes[at], key, allowed)]
        if unless := self.exceptions.get(name):
            places = [at for at in places if not all(_has(nodes[at], *wish) for wish in unless.items())]
        return places[-1:] if self.words[name].last else places

    def _complete(self, tree: Tree, bound: Binding, places: dict[str, list[int]]) -> Binding | None:
        if len(bound) == len(self.required):
            return bound
        name = self.required[len(bound)]
        options = self._extended(tree, bound, name, places[name])
        return next(filter(None, (self._complete(tree, each, places) for each in options)), None)

    def _extended(self, tree: Tree, bound: Binding, name: str, places: list[int]) -> Iterator[Binding]:
        for at in places:
            if all(
                self._holds(tree, name, at, other, there) and self._holds(tree, other, there, name, at)
                for other, there in bound.items()
            ):
                yield bound | {name: at}

    def _holds(self, tree: Tree, name: str, at: int, other: str, there: int) -> bool:
        """What the word `name` asks of the word `other`."""
        word = self.words[name]
        return (
            (word.head != other or tree.words[at].head == there)
            and (at != there or word.last or self.words[other].last)
            and _within(at - there, word.offset.get(other))
            and _within(abs(at - there), word.distance.get(other))
        )

    def unseen_values(self) -> list[str]:
        """A sentence for each tag or feature of the pattern that no word so far had."""
        nodes = [Node("", "", upos, xpos, feats, None, deprel) for upos, xpos, feats, deprel in self._tags]
        names = {feature for node in nodes for feature in features(node.feats)}
        findings = []
        for name, wishes in [*self.wishes.items(), *self.exceptions.items()]:
            for key, allowed in wishes.items():
                if key in LOWER_CASE:
                    continue
                seen = {node.value(key) for node in nodes} - {""}
                for value in allowed:
                    if not any(_has(node, key, [value]) for node in nodes):
                        hint = nearest(value, seen) if seen or key.islower() else nearest(key, names)
                        if "," in value and key.islower():
                            hint = f"Write several in brackets, as in [{value}]."
                        findings.append(f"`words.{name}` asks for the {key} {value!r}, which no word has. {hint}")
        return findings

    def why_no_match(self) -> str:
        alone = [f"No word has all the traits of `words.{name}`. Loosen them." for name in sorted(self._unfound)]
        together = "Each of its words occurs, but never with the others as `head`, `offset` and `distance` ask."
        return [*self.unseen_values(), *alone, together][0]


def nearest(value: str, known: Iterable[str]) -> str:
    spellings = {fold_case(each): each for each in sorted(known)}
    if close := difflib.get_close_matches(fold_case(value), spellings, n=1):
        return f"Did you mean {spellings[close[0]]!r}?"
    return f"It has {', '.join(list(spellings.values())[:20]) or 'no such annotation'}."


def _wishes(traits: Traits) -> Wishes:
    tags = {key: values for key in ("upos", "deprel", "xpos") if (values := getattr(traits, key))}
    spellings = {
        key: [lower for value in values for lower in lower_cases(value)]
        for key in LOWER_CASE
        if (values := getattr(traits, key))
    }
    return tags | spellings | traits.feats


def _has(node: Node, key: str, allowed: list[str]) -> bool:
    value = node.value(key)
    if key in LOWER_CASE:
        return fold_case(value, allowed) in allowed
    if value in allowed:
        return True
    if key == "deprel":
        return f"{value.partition(':')[0]}:*" in allowed
    return "," in value and key in features(node.feats) and not set(value.split(",")).isdisjoint(allowed)


def _within(steps: int, wanted: Range | int | None) -> bool:
    return wanted is None or (steps == wanted if isinstance(wanted, int) else steps in wanted)
