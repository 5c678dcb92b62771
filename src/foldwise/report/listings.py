"""Tables that more than one kind of page shows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.curves import Lift
from foldwise.explanation.wording import capitalised
from foldwise.report.blocks import Listing
from foldwise.runtime.messages import listed
from foldwise.validation.summary import with_range

PSI_CAPTION = (
    "PSI compares the new rows' shares with those of training: in tenths of the total, or on a "
    "column's lines. By custom, under 0.1 is stable and over 0.25 a large shift."
)


def measures_listing(measures: Iterable[dict[str, Any]], caption: str) -> Listing:
    """Measures on new rows beside any promise, each as `CheckedMeasure.to_dict` gives it."""

    def figures(found: dict[str, Any]) -> str:
        return with_range(Estimate(*np.array([found[e] for e in ("value", "low", "high")], float)))

    rows = [
        [capitalised(each["title"]), each["verdict"] or "", figures(each), figures(promised)]
        if (promised := each["promised"])
        else [capitalised(each["title"]), "", figures(each), ""]
        for each in measures
    ]
    if not any(row[-1] for row in rows):
        rows = [row[::2] for row in rows]
        return Listing(["Measure", "These rows"], rows, [1], "With 95% intervals.", is_wide=True)
    caption = (
        "With 95% intervals. The promise comes from rows that were held out in training. Worse "
        f"means by more than luck explains, and by enough to matter. {caption}"
    )
    return Listing(["Measure", "Verdict", "These rows", "Promised"], rows, (2, 3), caption, True)


def lift_listing(lift: Lift, of: str = "Rows") -> Listing:
    columns = lift.bin, lift.rate, lift.lift, lift.caught, lift.cumulative_lift
    styles = "d", ".1%", ".2f", ".1%", ".2f"
    rows = (map(format, row, styles) for row in zip(*columns, strict=True))
    return Listing(
        ["Tenth", "Rate", "Lift", "Caught so far", "Lift so far"],
        [[cell.replace("nan%", "-").replace("nan", "-") for cell in row] for row in rows],
        numbers=range(5),
        caption=f"{of} in tenths, the likeliest to be {listed([lift.positive])} first. The rate is "
        "the share of a tenth that is, and lift is that over the rate in all rows.",
    )
