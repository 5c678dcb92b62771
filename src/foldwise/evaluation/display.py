"""How a result shows itself: in a terminal, in a notebook, and as a dataframe."""

import math
from html import escape
from typing import Any, Literal

import numpy as np

from foldwise.runtime.messages import shortened
from foldwise.runtime.terminal_text import aligned, printable

_SHOWN_ROWS = 40


class Tabular:
    """A result that is a caption, a table and notes. Declare dataclasses with `repr=False`."""

    def _caption(self) -> str:
        raise NotImplementedError

    def _columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        return []

    def to_frame(self, library: Literal["polars", "pandas"] = "polars") -> Any:
        """Return the table as a Polars or a pandas dataframe."""
        if library == "pandas":
            import pandas

            return pandas.DataFrame(self._columns())
        if library != "polars":
            raise ValueError(f"library must be 'polars' or 'pandas', not {library!r}.")
        import polars

        return polars.DataFrame(self._columns(), strict=False)

    def __repr__(self) -> str:
        (header, *body), notes = self._shown()
        return printable("\n".join([self._caption(), aligned(header, body), *notes]))

    def _repr_html_(self) -> str:
        (header, *body), notes = self._shown()
        rows = "".join(f"<tr>{_tagged('td', row)}</tr>" for row in body)
        return (  # The classes keep a notebook from reading a label such as $x$ as mathematics.
            f'<div class="tex2jax_ignore mathjax_ignore">{_tagged("p", [self._caption()])}<table>'
            f"<thead><tr>{_tagged('th', header)}</tr></thead><tbody>{rows}</tbody></table>"
            f"{_tagged('p', notes)}</div>"
        )

    def _shown(self) -> tuple[list[list[str]], list[str]]:
        columns, notes = self._columns(), self._notes()
        n_rows = len(next(iter(columns.values())))
        shown = np.linspace(0, n_rows - 1, min(n_rows, _SHOWN_ROWS)).round().astype(int)
        if n_rows > _SHOWN_ROWS:
            notes = [f"{_SHOWN_ROWS} of {n_rows:,} rows are shown; to_frame() has all.", *notes]
        body = [[cell_text(column[row]) for column in columns.values()] for row in shown]
        return [[cell_text(name) for name in columns], *body], notes


def cell_text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        style = ".2g" if 0 < abs(float(value)) < 1e-4 else ".4f"
        return "-" if math.isnan(value) else format(value, style)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return shortened(str(value))


def json_number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _tagged(tag: str, texts: list[str]) -> str:
    return "".join(f"<{tag}>{escape(printable(text))}</{tag}>" for text in texts)
