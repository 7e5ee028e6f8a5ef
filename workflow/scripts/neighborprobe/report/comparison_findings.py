"""What the comparisons and the replication found, in sentences."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from neighborprobe.analysis.resampling import LEVEL
from neighborprobe.report.checks import effect_cautions, probe_cautions
from neighborprobe.report.estimates import difference, log_odds
from neighborprobe.report.study import Row, Study, grouped, having, number
from neighborprobe.report.wording import distinct, listed, part_of, quoted

COMPARED = {"comparisons": "probe accuracy", "behavior_comparisons": "behavior", "intervention_comparisons": "effect"}
PROTOCOLS = {"corrected": "With the corrected protocol", "as_released": "With the authors' settings"}
CLOSE = 5  # points


def comparisons(study: Study) -> Iterator[str]:
    for table, measure in COMPARED.items():
        for (factor, first, second), rows in grouped(study.rows(table), "factor", "first", "second").items():
            name = f"{factor.capitalize()} {quoted(first)} minus {quoted(second)}, in {measure}"
            if measured := having(rows, "difference"):
                parts = [_tested(measured), _largest(study, table, measured), *_cautions(study, table, measured)]
                yield f"{name}: {' '.join(parts)}"
            else:
                yield f"{name}: there is no result, because {rows[0]['note']}."


def _holds(row: Row) -> bool:
    return number(row, "p_holm") < LEVEL


def _tested(rows: list[Row]) -> str:
    if not (tested := having(rows, "p_holm")):
        return f"no test is possible{': ' + rows[0]['note'] if rows[0]['note'] else ''}."
    sides = Counter("higher" if number(row, "difference") > 0 else "lower" for row in tested if _holds(row))
    found = listed(f"{side} in {part_of(count, len(tested), 'comparison')}" for side, count in sides.most_common())
    if not found:
        where = f"any of {len(tested):,} comparisons" if len(tested) > 1 else "the one comparison"
        return f"after Holm's correction, no difference is shown in {where}."
    return f"after Holm's correction, the first is {found}."


def _largest(study: Study, table: str, rows: list[Row]) -> str:
    holding = list(filter(_holds, rows))
    row = max(holding or rows, key=lambda row: abs(number(row, "difference")))
    if table == "intervention_comparisons":
        estimate = log_odds(row, "difference", "word_ci")
    else:
        estimate = str(difference(study, row, "difference", interval="word_ci"))
    keys = ("task", "encoder", "layer", "classifier", "position", "method", "condition")
    cell = ", ".join(f"{key} {row[key]}" for key in keys if row.get(key) and key not in row["factor"].split(", "))
    text = f"The {'difference' if len(rows) == 1 else 'largest of these' if holding else 'largest'} is {estimate}"
    text += f", with a corrected p of {number(row, 'p_holm'):.2g}" if row["p_holm"] else ""
    text += f", for {cell}."
    is_fragile = _holds(row) and number(row, "word_ci_low") <= 0 <= number(row, "word_ci_high")
    return text + " Its interval includes zero, so take it as weak evidence." * is_fragile


def _cautions(study: Study, table: str, rows: list[Row]) -> Iterator[str]:
    tasks = distinct(task for row in rows for task in row["task"].split(" - "))
    if table == "comparisons":
        if failed := [task for task in probe_cautions(study) if task in tasks]:
            yield f"Caution: {listed(failed, at_most=3)} failed a check."
        if real_text := [task for task in tasks if study.tasks[task].real_text]:
            yield f"In {listed(real_text, at_most=3)}, without matched pairs, this compares accuracies and not gains."
    elif table == "intervention_comparisons":
        yield from distinct(text for (task, _), text in effect_cautions(study).items() if task in tasks)


def replication(study: Study) -> Iterator[str]:
    both = having(having(study.rows("comparison"), "published"), "accuracy")
    for (protocol,), rows in grouped(both, "protocol").items():
        gaps = [abs(number(row, "accuracy") - number(row, "published")) for row in rows]
        yield (
            f"{PROTOCOLS[protocol]}, accuracy is within {CLOSE} points of the published one in "
            f"{part_of(sum(gap <= CLOSE for gap in gaps), len(gaps), 'cell')}, "
            f"and {fmean(gaps):.1f} points from it on average."
        )
    if verdicts := Counter(row["verdict"] for row in study.rows("claims", source="corrected")):
        counts = listed(f"{quoted(verdict)} for {count:,}" for verdict, count in verdicts.most_common())
        yield (
            f"Of the paper's claims, counted once for each encoder, this run's verdict is {counts}. "
            "These verdicts rest on accuracies alone, without intervals."
        )
