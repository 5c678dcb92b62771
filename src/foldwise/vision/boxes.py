"""Merging the many windows that fire on one object into one box."""

import numpy as np
from scipy.spatial import KDTree

from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import checkpoint

_SAME_OBJECT = 0.4  # The least intersection over union of two windows on one object.
_REACH = (1 / _SAME_OBJECT - 1) / 2  # How far apart, in sides, that lets their centres be.
_HIDDEN = 0.4  # The least share of the smaller of two boxes that lets one hide the other.


def merged(windows: Floats, scores: Floats, min_neighbors: int) -> Ints:
    """Return the mean (x, y, width, height) of each group of windows, the largest group first.

    The best window that is still free gathers the free ones that overlap it. A group needs more
    than `min_neighbors` windows, and must not be hidden by a larger group.
    """
    centres, free = windows[:, :2] + windows[:, 2:] / 2, np.ones(len(windows), np.bool_)
    index, groups = KDTree(centres, balanced_tree=False), []
    for best in np.argsort(-scores, kind="stable"):
        if free[best]:
            checkpoint()
            width, height = windows[best, 2:]
            near = np.array(
                index.query_ball_point(centres[best], _REACH * max(width, height), np.inf)
            )
            near = near[free[near]]
            common = _common_area(windows[best], windows[near])
            union = width * height + windows[near, 2] * windows[near, 3] - common
            members = near[common >= _SAME_OBJECT * union]
            free[members] = False
            if len(members) > min_neighbors:
                groups.append((len(members), windows[members].mean(axis=0)))
    groups.sort(key=lambda group: -group[0])
    boxes = _unhidden(np.reshape([box for _, box in groups], (-1, 4)))
    first_corners = np.rint(boxes[:, :2])
    sizes = np.rint(boxes[:, :2] + boxes[:, 2:]) - first_corners
    return np.hstack([first_corners, sizes]).astype(np.int64)


def _unhidden(boxes: Floats) -> Floats:
    areas, shown = boxes[:, 2] * boxes[:, 3], np.ones(len(boxes), np.bool_)
    for number, box in enumerate(boxes):
        if shown[number]:
            checkpoint()
            later = slice(number + 1, None)
            smaller = np.minimum(areas[number], areas[later])
            shown[later] &= _common_area(box, boxes[later]) < _HIDDEN * smaller
    return boxes[shown]


def _common_area(box: Floats, others: Floats) -> Floats:
    near = np.maximum(box[:2], others[:, :2])
    far = np.minimum(box[:2] + box[2:], others[:, :2] + others[:, 2:])
    return np.maximum(far - near, 0).prod(axis=1)
