"""Time and peak memory of the search and split of a made-up treebank, at two sizes."""

import gzip
import itertools
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.memory import peak_megabytes
from neighborprobe.config.tasks import Folding
from neighborprobe.config.treebanks import Treebank
from neighborprobe.stimuli.treebanks import TreebankSearch
from neighborprobe.storage.sentences import write_sentences

SIZES = (10_000, 100_000)
LEMMAS = 20_000
# Word frequencies follow Zipf's law, so that frequent lemmas tie many sentences together.
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, LEMMAS + 1)))
TASK = {
    "words": {"subject": {"upos": "NOUN", "deprel": "nsubj", "head": "verb"}, "verb": {"upos": "VERB"}},
    "target": "subject",
    "label": "Number",
    "reach": 3,
}


def _sentence(number: int, rng: random.Random) -> str:
    """One or two clauses of twelve words. Each has a match, which few clauses of real text have."""
    words: list[tuple[str, str, str, str, int, str]] = []

    def lemma(letter: str) -> str:
        return f"{letter}{rng.choices(range(LEMMAS), cum_weights=WEIGHTS)[0]}x"

    def phrase(head: int, relation: str) -> None:
        at, noun, adjective, is_plural = len(words) + 3, lemma("noun"), lemma("adj"), rng.random() < 0.3
        words.append(("the", "the", "DET", "Definite=Def|PronType=Art", at, "det"))
        words.append((adjective, adjective, "ADJ", "Degree=Pos", at, "amod"))
        words.append(
            (noun + "s" * is_plural, noun, "NOUN", f"Number={'Plur' if is_plural else 'Sing'}", head, relation)
        )

    for start in range(0, rng.choice([12, 24, 24]), 12):
        verb, at = lemma("verb"), start + 4
        phrase(at, "nsubj")
        words.append((verb + "ed", verb, "VERB", "Mood=Ind|Tense=Past", *((4, "conj") if start else (0, "root"))))
        phrase(at, "obj")
        words.append(("in", "in", "ADP", "_", at + 7, "case"))
        phrase(at, "obl")
        words.append((";", ";", "PUNCT", "_", at, "punct"))
    lines = [f"# sent_id = {number}", f"# text = {' '.join(word[0] for word in words)}"]
    for i, (form, base, upos, feats, head, relation) in enumerate(words, 1):
        lines.append(f"{i}\t{form}\t{base}\t{upos}\t_\t{feats}\t{head}\t{relation}\t_\t_")
    return "\n".join(lines) + "\n\n"


def _measure(path: Path) -> dict[str, Any]:
    start = time.process_time()
    search = TreebankSearch(Treebank.model_validate(TASK | {"file": str(path)}))
    searched = time.process_time()
    sentences = search.choose(0, folding=Folding())
    write_sentences(sentences, path.with_suffix(".tsv"))
    seconds = {"search": searched - start, "split": time.process_time() - searched}
    return seconds | {"matched": len(search.matches), "kept": len(sentences), "megabytes": peak_megabytes()}


def benchmark_treebanks() -> list[dict[str, Any]]:
    rows = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            path, rng = Path(folder, "made-up.conllu.gz"), random.Random(0)
            with gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as file:
                file.writelines(_sentence(number, rng) for number in range(size))
            # A fresh process, because peak memory cannot be reset.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rows.append({"size": size} | process.submit(_measure, path).result())
    return rows


def format_report(rows: list[dict[str, Any]]) -> str:
    lines = [
        "| sentences | matches | rows kept | search | split and write | peak memory |",
        "|--:|--:|--:|--:|--:|--:|",
    ]
    line = "| {size:,} | {matched:,} | {kept:,} | {search:.1f} s | {split:.1f} s | {megabytes:,.0f} MB |"
    lines += [line.format(**row) for row in rows]
    return "\n".join([*lines, "", "Processor time, on one core. A sentence has 20 words on average.", ""])


if __name__ == "__main__":
    print(f"## treebanks\n\n{format_report(benchmark_treebanks())}")
