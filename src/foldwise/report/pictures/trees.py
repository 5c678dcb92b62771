"""A tree, the splits that it weighs, and boosting's rounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from foldwise.classifiers.adaboost import AdaBoostClassifier
from foldwise.classifiers.trees.candidates import Candidates
from foldwise.classifiers.trees.form import LEAF
from foldwise.classifiers.trees.tree import DecisionTreeClassifier
from foldwise.data.table import Column, Table
from foldwise.explanation.wording import one_line
from foldwise.report.pictures import style
from foldwise.report.pictures.plane import Plane, Side, column_position
from foldwise.report.pictures.regions import FINE_GRID
from foldwise.report.pictures.sources import chosen_stages, required
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import counted
from foldwise.schema.notation import spell

_MOST_ENDS = 200
_LETTER = 0.075  # Inches.
_MOST_PANELS = 6
_MOST_LISTED_SPLITS = 8
_LONGEST_TITLE = 28  # Letters, before the gain.
_GAINS = {"gini": "Fall in Gini impurity", "error": "Fall in error rate"}


def tree(model: Any, *, max_depth: int | None = 3, ax: Axes | None = None) -> Axes:
    """Draw a `DecisionTreeClassifier` from left to right, down to `max_depth` splits.

    A box gives a node's commonest class and its share; "…" marks one that splits further.
    """
    estimator = required(model, DecisionTreeClassifier)
    (rules.NONE | rules.whole(1)).check("max_depth", max_depth)
    fitted, branches = estimator._fitted, list(estimator._outline(max_depth))
    depths = {0: 0} | {branch.node: branch.depth for branch in branches}
    children: dict[int, list[int]] = {}
    for branch in branches:
        children.setdefault(branch.parent, []).append(branch.node)
    ends = [node for node in depths if node not in children]
    if len(ends) > _MOST_ENDS:
        raise ValueError(f"{len(ends):,} branches are too many to draw. Lower max_depth.")
    heights: dict[int, float] = {node: place for place, node in enumerate(ends)}
    for node in reversed(children):
        heights[node] = (heights[children[node][0]] + heights[children[node][-1]]) / 2

    deepest = max(depths.values())
    tests = {branch.node: one_line(branch.condition, 40) for branch in branches}
    box = _LETTER * (4 + max(12, *(len(one_line(name, 16)) for name in fitted.classes)))
    stride = box + _LETTER * max(map(len, tests.values()), default=0)
    ax = style.canvas(ax, (0.2 + box + stride * deepest, 0.3 + 0.56 * len(ends)))
    for node, parent, depth, _ in branches:
        xs = [depth - 1, depth - 1, depth]
        ax.plot(xs, [heights[parent], heights[node], heights[node]], color=style.FAINT, lw=1.2)
        style.write(ax, depth - 0.5, heights[node] - 0.05, tests[node], va="bottom")
    shares = fitted.form.node_values(0)
    for node, depth in depths.items():
        code, purity = fitted.present[shares[node].argmax()], shares[node].max()
        edge = style.colour(code)
        fill = 1 - 0.3 * purity**2 * (1 - np.array(to_rgb(edge)))
        more = " …" if node not in children and fitted.form.column[node] != LEAF else ""
        lines = [
            one_line(fitted.classes[code], 16) + more,
            f"{purity:.0%} of {fitted.record.n_rows[node]:,}",
        ]
        frame = {"boxstyle": "round,pad=0.35", "fc": fill, "ec": edge, "lw": 0.8}
        style.write(ax, depth, heights[node], lines, bbox=frame)
    margin = 0.5 * box / stride
    ax.set(xlim=(-margin, deepest + margin), ylim=(len(ends) - 0.45, -0.55))
    ax.set_axis_off()
    return ax


def tree_splits(
    model: Any,
    X: Any,
    y: Any,
    *,
    node: int = 0,
    columns: Sequence[str | int] | None = None,
    ax: Any = None,
) -> Figure:
    """Draw what each candidate split of a `DecisionTreeClassifier`'s node would gain.

    There is a panel for each of `columns`; by default for the best six that can split the node.
    `X` and `y` are the training rows, and `node` is numbered as in `tree_`.
    """
    estimator = required(model, DecisionTreeClassifier)
    schema, table = estimator._fitted.schema, estimator._rows(X)
    asked = range(len(schema)) if columns is None else [column_position(c, schema) for c in columns]
    found = {column: estimator._candidate_splits(table, y, column, node) for column in asked}
    best = {c: each.before - each.impurities.min() for c, each in found.items() if each.conditions}
    if not best:
        raise ValueError(f"These columns cannot split the rows of node {node}. Choose others.")
    shown = sorted(best, key=lambda c: -best[c])[:_MOST_PANELS] if columns is None else list(best)
    measure = _GAINS.get(estimator.criterion, "Information gain (bits)")
    axes = style.panels(ax, len(shown))
    for panel, column in zip(axes, shown, strict=True):
        top = 1.12 * max(best.values()) or 1.0
        _draw_candidates(style.canvas(panel), schema.columns[column], found[column], measure, top)
    return style.figure_of(axes)


def boosting_rounds(
    model: Any, X: Any, y: Any, *, rounds: Sequence[int] | None = None, ax: Any = None
) -> Figure:
    """Draw an `AdaBoostClassifier` as it grows, a panel for each of `rounds`, counted from 1.

    A dot's area is the weight that its row had going into the round, the dashed line is the tree
    then grown, and the tint is the vote so far. Pass the two numeric columns and the labels that
    it was fitted on, without sample weights.
    """
    booster = required(model, AdaBoostClassifier)
    fitted = booster._fitted
    plane, trees = Plane.of_two_numbers(X, y, fitted.schema), fitted.form
    rounds = chosen_stages(rounds, len(trees), "round")
    classes, truth = fitted.classes[fitted.present], plane.labels.classes[plane.labels.codes]
    xs, ys, grid = plane.grid(FINE_GRID)

    def votes(table: Table, first: int, stop: int) -> Floats:
        totals = np.zeros((len(table), len(classes)))
        trees.add_votes(table, first, stop, totals)
        return totals

    weights = booster._round_weights(plane.table, y)
    axes = style.panels(ax, len(rounds))
    for panel, number in zip(axes, rounds, strict=True):
        wrong = np.count_nonzero(classes[votes(plane.table, 0, number).argmax(axis=1)] != truth)
        plane.frame(panel, f"Round {number:,}: {counted(int(wrong), 'row')} wrong")
        plane.shade(panel, xs, ys, votes(grid, 0, number), classes)
        answers = votes(grid, number - 1, number).argmax(axis=1).reshape(len(ys), len(xs))
        for code in np.unique(answers)[1:]:
            side = answers == code
            panel.contour(xs, ys, side, [0.5], colors=style.INK, linewidths=1, linestyles="dashed")
        areas = np.maximum(24 * len(truth) * weights[number - 1], 4)
        plane.draw_rows(panel, areas, key=panel is axes[0])
    return style.figure_of(axes)


def _draw_candidates(ax: Axes, column: Column, found: Candidates, measure: str, top: float) -> None:
    gains = found.before - found.impurities
    best, has_threshold = gains.argmax(), ~np.isnan(found.thresholds)
    tests = [condition.removeprefix(column.name).strip() for condition in found.conditions]
    test = ""
    if has_threshold.any():
        is_number = column.kind == "numeric" and has_threshold[best]
        test = f" <= {spell(column, found.thresholds[best], 5)}" if is_number else f" {tests[best]}"
        ax.plot(found.thresholds, gains, color=style.BLUE, marker="." if len(gains) < 80 else "")
        style.dots(ax, found.thresholds[best], gains[best], color=style.ORANGE, markersize=8)
        Side.of(column, found.thresholds).mark(ax.xaxis)
        ax.set_ylim(0, top)
        style.label(ax, "Threshold", measure)
    else:
        order = np.argsort(-gains, kind="stable")[:_MOST_LISTED_SPLITS]
        colours = [style.ORANGE if split == best else style.BLUE for split in order]
        ax.barh(range(len(order)), gains[order], 0.2 * min(len(order), 3), color=colours)
        is_multiway = found.conditions[best] == f"a branch for each {column.name}"
        style.name_rows(ax, ["a branch each"] if is_multiway else [tests[i] for i in order])
        ax.set_xlim(0, top)
        style.label(ax, measure)
    name = one_line(column.name, max(_LONGEST_TITLE - len(test), 12))
    # Row names narrow the panels, so a long title must have room to run over them.
    look: dict[str, Any] = {"x": 1.0, "y": 1.0, "ha": "right", "fontsize": 10, "color": style.INK}
    style.literal(ax.set_title(f"{name}{test}: {gains[best]:.3f}", loc="left", **look))
