"""The lift table, as the report and the validation page show it."""

from foldwise.evaluation.metrics.curves import Lift
from foldwise.report.blocks import Listing
from foldwise.runtime.messages import listed


def lift_listing(lift: Lift) -> Listing:
    columns = lift.bin, lift.rate, lift.lift, lift.caught, lift.cumulative_lift
    styles = "d", ".1%", ".2f", ".1%", ".2f"
    rows = (map(format, row, styles) for row in zip(*columns, strict=True))
    return Listing(
        ["Tenth", "Rate", "Lift", "Caught so far", "Lift so far"],
        [[cell.replace("nan%", "-").replace("nan", "-") for cell in row] for row in rows],
        numbers=range(5),
        caption=f"Rows in tenths, the likeliest to be {listed([lift.positive])} first. The rate is "
        "the share of a tenth that is, and lift is that over the rate in all rows.",
    )
