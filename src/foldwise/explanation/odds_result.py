"""Odds ratios as a result that prints, and converts to a frame or to JSON."""

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import polars as pl

from foldwise.explanation.wording import one_line
from foldwise.runtime.messages import Finding, counted
from foldwise.runtime.terminal_text import aligned, printable


class OddsRatio(NamedTuple):
    """The factor by which one `comparison` multiplies the odds, with the other columns held fixed.

    For a category, `value` is compared with `reference`. `note` is "separation", "collinear" or
    "constant" where there is no finite estimate.
    """

    column: str
    comparison: str
    value: str | None = None
    reference: str | None = None
    odds_ratio: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    note: str | None = None


@dataclass(frozen=True, repr=False)
class OddsRatios:
    """The result of `odds_ratios`. Print it, or take `to_frame()` or `to_dict()`.

    Attributes
    ----------
    positive : str
        The class whose odds are compared.
    level : float
        The confidence level of the intervals.
    n_rows : int
        The rows used.
    terms : tuple
        A named tuple for each number and each category beside its reference: `column`,
        `comparison`, `value`, `reference`, `odds_ratio`, `low`, `high`, `p_value` and `note`.
    warnings : tuple of Finding
        What was left out or could not be estimated, and why.
    """

    positive: str
    level: float
    n_rows: int
    terms: tuple[OddsRatio, ...]
    warnings: tuple[Finding, ...]

    def to_frame(self) -> pl.DataFrame:
        """Return a Polars frame with a row for each of `terms`."""
        kinds = OddsRatio.__annotations__.items()
        schema = {name: pl.Float64 if kind is float else pl.String for name, kind in kinds}
        return pl.DataFrame([tuple(term) for term in self.terms], schema, orient="row")

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for JSON, with None for a number that is not finite."""
        terms = [
            {
                name: None if isinstance(cell, float) and not math.isfinite(cell) else cell
                for name, cell in term._asdict().items()
            }
            for term in self.terms
        ]
        return vars(self) | {"terms": terms, "warnings": [*map(asdict, self.warnings)]}

    def __repr__(self) -> str:
        title = (
            f"Odds ratios for {one_line(self.positive)!r} from {counted(self.n_rows, 'row')}, "
            "each with the other columns held fixed."
        )
        notes = "\n".join(f"Warning: {printable(each.message)}" for each in self.warnings)
        return "\n\n".join(filter(None, [title, aligned(*self._table()), notes]))

    def _table(self) -> tuple[list[str], list[list[str]]]:
        """The header and rows as text, for a terminal or a page."""
        header = ["Column", "Comparison", "Odds ratio", f"{100 * self.level:g}% interval", "p"]
        return header, [
            [one_line(term.column, 30), one_line(term.comparison, 50), *_figures(term)]
            for term in self.terms
        ]


def _figures(term: OddsRatio) -> list[str]:
    if term.note:
        return ["-", f"none: {term.note}", "-"]
    # A small unit gives a ratio near 1, which needs more decimals to differ from it.
    width = term.high - term.low
    decimals = min(max(2, 1 - math.floor(math.log10(width))), 12) if 0 < width < 1 else 2
    ratio, low, high = (
        f"{number:.{decimals}f}" if number < 1e6 else f"{number:.2e}"
        for number in (term.odds_ratio, term.low, term.high)
    )
    return [ratio, f"{low} to {high}", "<0.001" if term.p_value < 0.001 else f"{term.p_value:.3f}"]
