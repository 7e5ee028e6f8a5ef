"""The generated passages of the docs. Each stands between the lines `<!-- name -->` and `<!-- /name -->`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

PASSAGE = re.compile(r"^<!-- ([a-z_]+) -->\n.*?^<!-- /\1 -->$", re.MULTILINE | re.DOTALL)


def pages_of(root: Path) -> list[Path]:
    return [root / "README.md", *sorted(root.glob("docs/*.md"))]


def passages_in(pages: Iterable[Path]) -> list[str]:
    return [name for page in pages for name in PASSAGE.findall(page.read_text(encoding="utf-8"))]


def rewrite(pages: Sequence[Path], passages: Mapping[str, str]) -> None:
    """All passages or none, so that no page keeps a figure from another machine."""
    if unmatched := set(passages_in(pages)) ^ set(passages):
        raise ValueError(f"These passages lack their text or their place in the docs: {', '.join(sorted(unmatched))}.")

    def passage(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{passages[found[1]].strip()}\n<!-- /{found[1]} -->"

    for page in pages:
        page.write_text(PASSAGE.sub(passage, page.read_text(encoding="utf-8")), encoding="utf-8")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The first column names the rows, and the others hold figures."""
    first, *others = (f"| {' | '.join(map(str, row))} |" for row in (header, *rows))
    return "\n".join([first, "|---|" + "--:|" * (len(header) - 1), *others, ""])
