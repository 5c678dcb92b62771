"""A column as a few lines of a scorecard.

It is first cut finely, at round numbers or between levels in order of their event rates. Dynamic
programming then joins those pieces into the bins of greatest likelihood whose weights of evidence
only rise or only fall, or turn once where that is plainly better.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from foldwise.classifiers.additive.shapes import Binning
from foldwise.classifiers.scorecard.card import Characteristic, log_ratios
from foldwise.data.coarse import CROWD, coarse_quantiles
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel

LEAST_SHARE = 0.05
_PIECES = 40
_RARE_LEVEL = 0.005  # A share of the rows.
_MOST_CODES = 3
_SEARCH_FREEDOM = 4
# In log likelihood: what one more bin must gain, and what a turn must.
_BIN_GAIN, _BIN_GAIN_PER_ROW = 0.15, 5e-5
_TURN_GAIN, _TURN_SHARE = 6.0, 0.05


class Binned(NamedTuple):
    """A column with no points yet, and about how many parameters its bins have fitted.

    The search for its cuts is worth `n_sought` more. The lines that stand `apart` from the order
    hold only missing values or codes.
    """

    characteristic: Characteristic
    freedom: int
    n_sought: int
    apart: Ints


def binned_column(
    table: Table, column: int, outcomes: Floats, most_bins: int, direction: int
) -> Binned:
    """Bin a column.

    `outcomes` is (3, rows): ones, and each row's weight as a non-event and as an event. A
    `direction` of 1 lets the weight of evidence only rise with the column, and -1 only fall.
    """
    cells, n_common = np.ascontiguousarray(table.values[:, column]), 0
    if table.schema.is_text[column]:
        cells = np.full(len(cells), np.nan)
    if table.schema.categorical[column]:
        n_levels = int(table.schema.level_counts[column])
        (pieces, n_common), direction = _level_pieces(column, cells, n_levels, outcomes), 1
        is_code = np.zeros(pieces.size - 1, bool)
    else:
        may_have_codes = not direction and table.schema.columns[column].kind == "numeric"
        pieces, is_code = _number_pieces(column, cells, may_have_codes)
    sums = _sums(pieces.bins(cells), outcomes, pieces.size)
    lines = _lines(sums, is_code, most_bins, direction)
    sums = _sums(lines, sums.T, lines.max() + 1)
    apart = np.setdiff1d(np.flatnonzero(sums[:, 0]), lines[:-1][~is_code])
    changes = np.diff(lines[:-1]) != 0
    binning = replace(
        pieces,
        size=int(changes.sum()) + 2,
        edges=pieces.edges[changes] if len(pieces.edges) else pieces.edges,
        level_bins=np.append(0, np.cumsum(changes))[pieces.level_bins],
    )
    rows, lines = sums[:, 0].astype(np.int64), lines[np.r_[True, changes, True]]
    found = Characteristic(binning, lines, rows, sums[:, 1:], np.zeros_like(rows))
    freedom = max(n_common, int(np.count_nonzero(rows))) - 1
    return Binned(found, freedom, min(_SEARCH_FREEDOM, len(pieces.edges) // 2), apart)


def _sums(bins: Ints, outcomes: Floats, size: int) -> Floats:
    return np.column_stack([np.bincount(bins, each, size) for each in outcomes])


def _level_pieces(
    column: int, cells: Floats, n_levels: int, outcomes: Floats
) -> tuple[Binning, int]:
    """Rare levels go together, since where one went by its own rate would tell its rows' class."""
    each_level = Binning(column, n_levels + 1, np.empty(0), np.arange(n_levels))
    sums = _sums(each_level.bins(cells), outcomes, n_levels + 1)[:-1]
    if not sums.any():
        return replace(each_level, size=2, level_bins=np.zeros(n_levels, np.int64)), 0
    is_rare = sums[:, 0] < max(CROWD, _RARE_LEVEL * len(cells))
    pool = is_rare.argmax() if sums[is_rare, 0].sum() >= CROWD else sums[:, 0].argmax()
    units = np.unique(np.where(is_rare, pool, np.arange(n_levels)), return_inverse=True)[1]
    _, others, events = _sums(units, sums.T, 0).T
    order = np.argsort(others / (others + events), kind="stable")
    pieces = np.arange(len(order)) * min(len(order), _PIECES) // len(order)
    level_bins = pieces[np.argsort(order)][units]
    return replace(each_level, size=int(pieces[-1]) + 2, level_bins=level_bins), len(order)


def _number_pieces(column: int, cells: Floats, may_have_codes: bool) -> tuple[Binning, np.ndarray]:
    """Also say which pieces hold codes, such as -9 or 999, which have no place in the order."""
    values = np.sort(cells[~np.isnan(cells)])
    low, high, cuts = -np.inf, np.inf, []
    if may_have_codes and len(values):
        codes, sizes = np.unique(values[values < 0], return_counts=True)
        n_others = np.count_nonzero(np.diff(values[values >= 0])) + 1
        is_few = 0 < len(codes) <= _MOST_CODES and n_others > 1 and not (codes % 1).any()
        if is_few and (codes[-1] <= -5 or (len(codes) == 1 and n_others >= 10)):
            low = -1.0
            cuts += [*codes[:-1][sizes[:-1] >= CROWD], low]
        top, below = values[-1], values[values < values[-1]]
        is_common = 0 < len(below) <= (1 - LEAST_SHARE) * len(cells)
        if is_common and top >= 99 and not math.log10(top + 1) % 1 and below[-1] < 0.9 * top:
            high = top - 1
            cuts.append(high)
    values = values[(low < values) & (values <= high)]
    if len(values):
        quantiles = coarse_quantiles(values, np.arange(1, _PIECES) / _PIECES)
        cuts += [*quantiles[(values[0] <= quantiles) & (quantiles < values[-1])]]
    edges = np.unique(np.array(cuts, dtype=np.float64))
    tops = np.append(edges, np.inf)
    binning = Binning(column, len(edges) + 2, edges, np.empty(0, np.int64))
    return binning, (tops <= low) | (tops > high)


def _lines(sums: Floats, is_code: np.ndarray, most_bins: int, direction: int) -> Ints:
    """Each piece's line. Codes too rare for their own share the last, with missing values."""
    least = LEAST_SHARE * sums[:, 1:].sum()

    def is_enough(sums: Floats) -> np.ndarray:
        return (sums[..., 0] >= CROWD) & (sums[..., 1:].sum(axis=-1) >= least * (1 - 1e-9))

    ordered, is_apart = np.flatnonzero(~is_code), is_code & is_enough(sums[:-1])
    running = np.vstack([np.zeros(3), np.cumsum(sums[ordered], axis=0)])
    spans = np.maximum(running[None] - running[:, None], 0)  # From each piece to before each.
    is_allowed, lines = is_enough(spans), np.zeros(len(sums), np.int64)
    if not is_allowed[0, -1]:
        return lines
    most_bins = max(2, most_bins - int(is_apart.sum()))
    starts = _best_bins(spans[..., 1:], is_allowed, sums[:, 1:].sum(axis=0), most_bins, direction)
    opens = np.append(is_apart, False)
    opens[ordered[starts]] = True
    lines, is_last = np.cumsum(opens) - 1, np.append(is_code & ~is_apart, True)
    lines[is_last] = lines.max() + 1
    if 0 < sums[is_last, 0].sum() < CROWD:  # Counts of so few would describe the rows.
        lines[is_last] = np.bincount(lines, sums[:, 0]).argmax()
    return lines


def _best_bins(
    counts: Floats, is_allowed: np.ndarray, totals: Floats, most_bins: int, direction: int
) -> Ints:
    """The first piece of each bin. `counts[i, j]` are those of the pieces from i to before j."""
    sizes = counts.sum(axis=-1)
    gains = xlogy(counts, counts).sum(axis=-1) - xlogy(sizes, sizes)
    gains = np.where(is_allowed, gains - _BIN_GAIN - _BIN_GAIN_PER_ROW * totals.sum(), -np.inf)
    evidence = log_ratios(counts.reshape(-1, 2), totals).reshape(sizes.shape)

    def best(turns: range) -> tuple[float, Ints]:
        found = []
        for sign in [direction] if direction else [1, -1]:
            for turn in turns:
                signs = np.where(np.arange(most_bins) < turn, sign, -sign)
                starts = np.zeros(most_bins, np.int64)
                table = np.full((most_bins, *gains.shape), -np.inf)
                gain = _partition(
                    gains, evidence, signs, table, np.zeros(table.shape, np.int64), starts
                )
                found.append((gain - gains[0, -1], starts))
        return max(found, key=lambda each: each[0], default=(0.0, np.zeros(1, np.int64)))

    gain, starts = best(range(most_bins, most_bins + 1))
    turned_gain, turned = best(range(2, 0 if direction else most_bins))
    return np.unique(turned if turned_gain > gain + max(_TURN_GAIN, _TURN_SHARE * gain) else starts)


@borrowing_kernel
def _partition(
    gains: Floats, evidence: Floats, signs: Ints, best: Floats, before: Ints, starts: Ints
) -> float:
    """Fill the zeroed `starts` with the best bins' first pieces, and return their total gain.

    Bin k's evidence must differ from the last one's in the direction `signs[k]`. `best[k, i, j]`
    becomes the greatest total with bin k from i to j, and `before` where bin k - 1 then starts.
    """
    end, last, first = len(gains) - 1, 0, 0
    for j in range(end + 1):
        best[0, 0, j] = gains[0, j]
    for k in range(1, len(signs)):
        for i in range(1, end):
            for j in range(i + 1, end + 1):
                for h in range(i):
                    total = best[k - 1, h, i] + gains[i, j]
                    if total > best[k, i, j] and signs[k] * (evidence[i, j] - evidence[h, i]) > 0:
                        best[k, i, j], before[k, i, j] = total, h
            if best[k, i, end] > best[last, first, end]:
                last, first = k, i
    total = best[last, first, end]
    for k in range(last, 0, -1):
        starts[k], first, end = first, before[k, first, end], first
    return total
