"""The picture and tables that docs/results.md shows of configs/routes.yaml."""

from itertools import combinations

import pandas as pd

from benchmarks.pages import markdown_table
from benchmarks.studies import TITLES, run_config, show
from neighborprobe.storage.tables import read_results

FEATURES = {"subject_number": "number", "subject_gender": "gender", "subject_animacy": "animacy"}
ANSWER_TASK = "use_attractor"
# The circuit whose share and heads the tables give.
MESSAGES = 20


def routes() -> dict[str, str]:
    outdir = run_config("routes")
    show(outdir, {"routes": f"figures/routes/{ANSWER_TASK}"})
    return {
        "circuits": format_circuits(read_results(outdir / "circuits.tsv")),
        "shared_heads": format_shared_heads(read_results(outdir / "routes.tsv")),
        "neighbors": format_neighbors(read_results(outdir / "interventions.tsv")),
    }


def format_circuits(circuits: pd.DataFrame) -> str:
    rows = []
    for (task, read), own in circuits[circuits.messages == MESSAGES].groupby(["task", "read"], sort=False):
        cells = (f"{row.share:.0f} ({row.ci_low:.0f} to {row.ci_high:.0f})" for row in own.itertuples())
        random = " and ".join(str(round(share)) for share in own.random_share)
        rows.append([f"{FEATURES.get(str(task), 'number')} to the {read}", *cells, random])
    return markdown_table(["route", *TITLES.values(), "random messages"], rows)


def format_shared_heads(messages: pd.DataFrame) -> str:
    """Count the heads that the strongest messages of two features have in common."""
    strongest = messages[(messages["rank"] <= MESSAGES) & messages.task.isin(FEATURES)]
    rows = []
    for (encoder, read), own in strongest.groupby(["encoder", "read"], sort=False):
        heads = {task: set(zip(each.layer, each["head"], strict=True)) for task, each in own.groupby("task")}
        in_all = ", ".join(f"{layer}.{head}" for layer, head in sorted(set.intersection(*heads.values())))
        sizes = ", ".join(str(len(heads[task])) for task in FEATURES)
        shared = (len(heads[one] & heads[other]) for one, other in combinations(FEATURES, 2))
        rows.append([f"{TITLES[str(encoder)]}, to the {read}", sizes, *shared, in_all or "none"])
    pairs = (" and ".join(pair) for pair in combinations(FEATURES.values(), 2))
    return markdown_table(["route", "heads of each", *pairs, "in all three (layer.head)"], rows)


def format_neighbors(effects: pd.DataFrame) -> str:
    """Set the joint swap beside its strongest word, in the layer in which it has its largest share."""
    rows = []
    for encoder, own in effects[effects.task == ANSWER_TASK].groupby("encoder", sort=False):
        joint = own[own.position == "neighbors"].nlargest(1, "share").iloc[0]
        layer = own[own.layer == joint.layer].set_index("position")
        words = layer.share[joint.together.split(", ")]
        rows.append(
            [
                f"{TITLES[str(encoder)]}, layer {joint.layer}",
                f"{joint.share:.0f} ({joint.share_ci_low:.0f} to {joint.share_ci_high:.0f})",
                f"{words.max():.0f} (`{words.idxmax()}`)",
                f"{layer.share['subject']:.0f}",
            ]
        )
    return markdown_table(["", "the four words together", "the strongest alone", "the subject"], rows)
