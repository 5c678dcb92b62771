"""Methods that seek a separating line: the SVM, the perceptron, and the quadratic map."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from foldwise.classifiers.base import Classifier
from foldwise.classifiers.form import two_sided
from foldwise.classifiers.kernel.polynomial import PolynomialMap
from foldwise.classifiers.kernel.svm import SVC
from foldwise.classifiers.linear.perceptron import Perceptron
from foldwise.explanation.wording import one_line
from foldwise.report.pictures import style
from foldwise.report.pictures.plane import Plane
from foldwise.report.pictures.regions import FINE_GRID
from foldwise.report.pictures.sources import chosen_stages, required
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import counted


def svm_margin(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a two-class `SVC`'s boundary, its margins (dashed) and its support vectors (ringed).

    `X` and `y` are the two numeric columns and the labels that it was fitted on.
    """
    svm = required(model, SVC)
    plane = _two_class_plane(svm, X, y, svm.support_)
    xs, ys, grid = plane.grid(FINE_GRID)
    margins = svm.decision_function(grid)
    width = f", margin {svm.margin_width_[0]:.3g} wide" if svm.kernel == "linear" else ""
    ax = plane.frame(ax, counted(len(svm.support_), "support vector") + width)
    plane.shade(ax, xs, ys, two_sided(margins), svm.classes_)
    _trace(ax, xs, ys, margins, 0, linewidths=1.4)
    for side in (-1, 1):
        _trace(ax, xs, ys, margins, side, linewidths=0.9, linestyles="dashed")
    plane.draw_rows(ax)
    style.rings(ax, *plane.points[svm.support_].T)
    return ax


def perceptron_steps(
    model: Any, X: Any, y: Any, *, steps: Sequence[int] | None = None, ax: Any = None
) -> Figure:
    """Draw a two-class `Perceptron`'s updates, a panel for each of `steps`, counted from 1.

    A panel rings the mistaken row, and shows the boundary before (dashed) and after. Fit with
    `history=True` on two numeric columns, and pass the same `X` and `y`.
    """
    perceptron = required(model, Perceptron)
    if perceptron._fitted.record.history is None:
        raise ValueError("This perceptron kept no record of its steps. Fit it with history=True.")
    history = perceptron.history_
    plane = _two_class_plane(perceptron, X, y, history.row)
    steps = chosen_stages(steps, len(history.row), "step")
    xs, ys, grid = plane.grid(2)

    def margins(rows: Floats, step: int) -> Floats:
        return rows @ history.coef[step - 1] + history.intercept[step - 1]

    axes = style.panels(ax, len(steps))
    for panel, step in zip(axes, steps, strict=True):
        signed = margins(plane.points, step) * (2 * plane.labels.codes - 1)
        # A row on the line, to within rounding, causes an update and so counts as wrong.
        wrong = np.count_nonzero(signed <= 1e-12 * np.abs(signed).max())
        plane.frame(panel, f"Update {step:,}: {counted(int(wrong), 'row')} wrong")
        plane.shade(panel, xs, ys, two_sided(margins(grid.values, step)), perceptron.classes_)
        _trace(panel, xs, ys, margins(grid.values, step), 0, linewidths=1.4)
        if step > 1:
            before = margins(grid.values, step - 1)
            _trace(panel, xs, ys, before, 0, linewidths=0.9, linestyles="dashed")
        plane.draw_rows(panel, key=panel is axes[0])
        style.rings(panel, *plane.points[history.row[step - 1]], markersize=12, mew=1.6)
    return style.figure_of(axes)


def quadratic_map(X: Any, y: Any, *, ax: Any = None) -> Axes:
    """Lift two numeric columns (a, b) to (a², √2 ab, b²), whose dot product is the kernel (x.x')².

    With two classes, the plane that a linear SVM puts between them is drawn too. `ax` must have
    been made with `projection="3d"`.
    """
    plane = Plane.of_two_numbers(X, y)
    if ax is not None and ax.name != "3d":
        raise ValueError("This picture has three dimensions. Make `ax` with projection='3d'.")
    ax = ax or style.new_figure((5.4, 4.6)).add_subplot(projection="3d")
    lifted, labels = PolynomialMap(2).fit_transform(plane.points), plane.labels
    entries = []
    for code, name in enumerate(labels.classes):
        look = {"color": style.colour(code), "marker": style.marker(code)}
        ax.scatter(*lifted[labels.codes == code].T, s=16, depthshade=False, **look)
        entries.append((style.swatch(**look), str(name)))
    if labels.n_classes == 2:
        _draw_separator(ax, lifted, SVC(kernel="linear", C=10, scale=True).fit(lifted, labels))
    a, b = (one_line(name, 18) for name in plane.table.schema.names)
    for axis, name in zip((ax.xaxis, ax.yaxis, ax.zaxis), ("a²", "√2 ab", "b²"), strict=True):
        axis.set_label_text(name, fontsize=9.5, color=style.INK)
        axis.set_pane_color(style.RULE, 0.35)
        axis.line.set_color(style.FAINT)
    ax.grid(False)
    ax.view_init(elev=20, azim=-75)
    ax.tick_params(color=style.FAINT, labelcolor=style.MUTED, labelsize=8)
    ax.locator_params(nbins=4)
    ax.set_box_aspect(None, zoom=0.88)
    style.literal(ax.set_title(f"a = {a}, b = {b}", loc="left", fontsize=10, color=style.INK))
    style.legend(ax, entries, "upper left")
    return ax


def _two_class_plane(model: Classifier[Any], X: Any, y: Any, training_rows: np.ndarray) -> Plane:
    if len(model.classes_) != 2:
        raise ValueError(
            f"This picture is of two classes, and the model has {len(model.classes_)}. Fit on two "
            "of them, or use decision_regions."
        )
    plane = Plane.of_two_numbers(X, y, model._fitted.schema)
    if training_rows.max(initial=0) >= len(plane.table):
        raise ValueError("These are not the rows that the model was fitted on. Pass those.")
    return plane


def _trace(ax: Axes, xs: Floats, ys: Floats, values: Floats, level: float, **look: Any) -> None:
    if values.min() < level < values.max():
        ax.contour(xs, ys, values.reshape(len(ys), len(xs)), [level], colors=style.INK, **look)


def _draw_separator(ax: Any, lifted: Floats, svm: SVC) -> None:
    """Draw the polygon in which a linear SVM's boundary cuts the box around the rows."""
    low, span = lifted.min(axis=0), np.ptp(lifted, axis=0)
    corners = np.array(list(product((0.0, 1.0), repeat=3)))
    margins = svm.decision_function(low + span * corners)
    cuts = np.array(
        [
            start + (end - start) * here / (here - there)
            for (start, here), (end, there) in combinations(zip(corners, margins, strict=True), 2)
            if np.abs(end - start).sum() == 1 and (here > 0) != (there > 0)
        ]
    )
    if len(cuts) >= 3:
        around = np.linalg.svd(cuts - cuts.mean(axis=0))[0]
        outline = low + span * cuts[np.argsort(np.arctan2(around[:, 1], around[:, 0]))]
        ax.add_collection3d(Poly3DCollection([outline], color=style.MUTED, alpha=0.22))
