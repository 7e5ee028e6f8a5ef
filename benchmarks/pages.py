"""The generated passages of the docs. Each stands between the lines `<!-- name -->` and `<!-- /name -->`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

PASSAGE = re.compile(r"^<!-- ([a-z_]+) -->\n.*?^<!-- /\1 -->$", re.MULTILINE | re.DOTALL)


class Replication(NamedTuple):
    """Our figures beside published ones, as Markdown, and those that we miss."""

    text: str
    misses: list[str]


def pages_of(root: Path) -> list[Path]:
    return [root / "README.md", *sorted(root.glob("docs/*.md"))]


def passages_in(pages: Iterable[Path]) -> list[str]:
    return [name for page in pages for name in PASSAGE.findall(page.read_text(encoding="utf-8"))]


def rewrite(pages: Sequence[Path], passages: Mapping[str, str]) -> None:
    """Put each passage in its place, and leave the others as they are."""
    if unplaced := set(passages) - set(passages_in(pages)):
        raise ValueError(f"These passages have no place in the docs: {', '.join(sorted(unplaced))}.")

    def passage(found: re.Match[str]) -> str:
        if found[1] not in passages:
            return found[0]
        return f"<!-- {found[1]} -->\n{passages[found[1]].strip()}\n<!-- /{found[1]} -->"

    for page in pages:
        page.write_text(PASSAGE.sub(passage, page.read_text(encoding="utf-8")), encoding="utf-8")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The first column names the rows, and the others hold figures."""
    first, *others = (f"| {' | '.join(map(str, row))} |" for row in (header, *rows))
    return "\n".join([first, "|---|" + "--:|" * (len(header) - 1), *others, ""])
