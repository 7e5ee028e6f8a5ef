"""CausalGym's examples as rows of the sentence table, with their text as it is."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import accumulate

from neighborprobe.errors import InputError
from neighborprobe.formats.blanks import BLANK
from neighborprobe.formats.causalgym import Example, Side
from neighborprobe.formats.layout import Layout
from neighborprobe.formats.letter_case import fold_case
from neighborprobe.stimuli.rows import Row

NO_WORD = "(nothing)"


def causalgym_rows(files: Sequence[Sequence[Example]], layout: Layout) -> list[list[Row]]:
    """A row for each example of each file."""
    regions = {name: int(region) for name, region in layout.positions.items()}
    target = regions[str(layout.target)]
    telling = {target, *(regions[name] for name in layout.reveals_label)}
    lemmas = _lemmas([example.base for examples in files for example in examples], target)

    def row(example: Example, pair: int) -> Row:
        place, base, source = example
        text = "".join(base.regions)
        if BLANK in text:
            raise InputError(f"{place}: {BLANK} would be taken for a blank, but the next word is meant. Remove it.")
        spans = {name: _spans(base.regions)[region] for name, region in regions.items()}
        untelling = "".join(part for i, part in enumerate(base.regions) if i not in telling)
        return Row(
            place=place,
            sentence=text,
            label=base.label,
            indices=[max(len(text[:end].split()) - 1, 0) for _, end in spans.values()],
            target_lemma=lemmas[base.label, base.regions[target]],
            context=" ".join(fold_case(untelling).split()),
            is_phrase=True,
            expected=base.expected,
            foil=source.expected,
            pair=str(pair + 1),
            further={"verbatim": "true"} | {f"{name}_span": f"{start}:{end}" for name, (start, end) in spans.items()},
        )

    firsts = accumulate((len(examples) // 2 for examples in files), initial=0)
    return [
        [row(example, first + pair) for example, pair in zip(examples, _mirror(examples), strict=True)]
        for examples, first in zip(files, firsts, strict=False)
    ]


def _mirror(examples: Sequence[Example]) -> list[int]:
    """Number the pairs: an example goes with the first free one that has its base and source the other way round."""
    waiting: defaultdict[tuple[Side, Side], deque[tuple[int, str]]] = defaultdict(deque)
    pairs, count = [], 0
    for place, base, source in examples:
        if waiting[source, base]:
            pairs.append(waiting[source, base].popleft()[0])
        else:
            waiting[base, source].append((count, place))
            pairs.append(count)
            count += 1
    if alone := [each for queue in waiting.values() for each in queue]:
        raise InputError(
            f"{min(alone)[1]}: no other row has this 'src' as its 'base' and this 'base' as its 'src', so it would "
            "have no source. Add the mirrored row, or delete this one."
        )
    return pairs


def _spans(regions: Sequence[str]) -> list[tuple[int, int]]:
    """Each region's characters, without the spaces around them."""
    ends = [
        start + len(part.rstrip())
        for part, start in zip(regions, accumulate(map(len, regions), initial=0), strict=False)
    ]
    return [(end - len(part.strip()), end) for part, end in zip(regions, ends, strict=True)]


def _lemmas(sides: Sequence[Side], target: int) -> dict[tuple[str, str], str]:
    """The lemma of each label's target regions.

    A label with one word leaves no words to resample. Then each label's words count as one, which makes the contexts
    the units, as in an identity task.
    """
    lemmas = {(side.label, side.regions[target]): fold_case(side.regions[target].strip()) or NO_WORD for side in sides}
    words = defaultdict(set)
    for (label, _), lemma in lemmas.items():
        words[label].add(lemma)
    if min(map(len, words.values())) > 1:
        return lemmas
    return {(label, region): "/".join(sorted(words[label])) for label, region in lemmas}
