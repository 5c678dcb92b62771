"""Which derived columns each method is fitted on, and what they will cost."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from foldwise.classifiers.base import Setting
from foldwise.features import categories, screening, text_score
from foldwise.features.recipe import FeatureRecipe
from foldwise.runtime.memory import memory_limit
from foldwise.study.methods import BASELINE, SCORECARD
from foldwise.study.methods.learner import NS, Cost, Learner
from foldwise.study.planning.shape import Shape

_PARTS_OF_A_DATE, _FEATURES_OF_A_DATE = 4, 25
_PRIORITY_ON_SCORES = 0.25
_SCREENED = (("logistic", 9), ("logistic", 27), ("logistic", 3), ("logistic", 81), ("boosting", 27))
_COPIES_IN_MEMORY = 12  # Of a derived table, on two threads.


def with_text_and_dates(learner: Learner, shape: Shape) -> Learner:
    """The learner as every study runs it. A guest takes the user's rows as they are."""
    if shape.offered:  # A panel may hold no text, so texts go by their scores.
        return _with_recipe(learner, FeatureRecipe())
    kinds = shape.kinds
    is_plain = not (kinds.texts or kinds.dates or kinds.options)
    if learner.is_guest or learner.name in (BASELINE, SCORECARD) or is_plain:
        return learner
    if kinds.texts and learner.on_terms:
        return _with_recipe(replace(learner, **learner.on_terms), FeatureRecipe(sparse=True))
    if is_mostly_text(shape):
        priority = learner.priority * _PRIORITY_ON_SCORES
        learner = replace(learner, priority=priority, is_essential=False)
    return _with_recipe(learner, FeatureRecipe())


def is_mostly_text(shape: Shape) -> bool:
    """Whether text scores outnumber the other columns. Other methods then add little."""
    n_texts = 0 if shape.offered else shape.kinds.texts
    return n_texts * shape.n_outputs > shape.columns - n_texts


def with_optional_columns(learner: Learner, shape: Shape, *kinds: str) -> Learner:
    """The learner with those kinds of derived column that the table has, if there is room."""
    counts, recipe = shape.kinds, learner.recipe or FeatureRecipe()
    possible = {"ratios": counts.numbers > 1, "statistics": counts.categories > 1 or counts.wide}
    changes: dict[str, Any] = {kind: True for kind in kinds if possible[kind]}
    recipe = recipe._replace(**changes)
    has_room = (
        _COPIES_IN_MEMORY * 8 * shape.rows * derived_shape(shape, recipe).columns < memory_limit()
    )
    return _with_recipe(learner, recipe) if changes and has_room and not recipe.sparse else learner


def screened_learners(learners: Collection[Learner], shape: Shape) -> list[Learner]:
    """If the columns far outnumber the rows, learners on a few of them, to compete with the rest.

    A signal in a few columns is lost among all, and one that is spread is lost in a few.
    """
    n_plain = shape.columns - shape.kinds.texts - shape.kinds.wide
    return [
        _with_recipe(learner, (learner.recipe or FeatureRecipe())._replace(screened=n))
        for name, n in _SCREENED
        for learner in learners
        if learner.name == name and not learner.is_custom and n_plain >= 2 * max(shape.rows, n)
    ]


def derived_shape(shape: Shape, recipe: FeatureRecipe) -> Shape:
    """The shape that an estimator sees, without any sparse terms."""
    shape = shape.with_columns(recipe.screened) if recipe.screened else shape
    kinds = shape.kinds
    added = 0 if recipe.sparse else kinds.texts * (min(shape.n_outputs, text_score.MOST_SCORES) - 1)
    added += kinds.options
    if recipe.ratios:
        added += min(2 * math.comb(kinds.numbers, 2), screening.MOST_RATIOS)
    if recipe.statistics:
        added += _n_statistics(shape) * (min(shape.n_outputs, categories.MOST_CLASSES) + 1)
    return shape._replace(
        columns=shape.columns + added + _PARTS_OF_A_DATE * kinds.dates,
        features=shape.features + added + _FEATURES_OF_A_DATE * kinds.dates,
    )


def deriving_seconds(recipe: FeatureRecipe | None, shape: Shape) -> float:
    """Seconds of one core to derive one training set's columns, which its methods then share."""
    if recipe is None:
        return 0.0
    kinds, screened = shape.kinds, min(shape.rows, screening.MOST_ROWS)
    per_term = 30 if recipe.sparse else 70 + 8 * min(shape.n_outputs, text_score.MOST_SCORES)
    nanoseconds = shape.rows * (kinds.terms * per_term + 200 * kinds.dates) + 600 * kinds.vocabulary
    quick_fit = screened * shape.columns * (60 + 30 * shape.n_outputs)
    if recipe.screened:
        nanoseconds += shape.features * (2000 + 40 * shape.rows)
    if shape.offered and recipe == FeatureRecipe():  # Other recipes find the panel chosen.
        nanoseconds += shape.offered * (2000 + 60 * screened)
        nanoseconds += 10 * (2e6 + quick_fit * min(shape.offered, 100) / shape.columns)
    if recipe.ratios:
        offered = 2 * math.comb(min(kinds.numbers, screening.MOST_COLUMNS), 2)
        nanoseconds += 3 * quick_fit + 12 * min(offered * screened, screening.MOST_CELLS)
    if recipe.statistics:
        offered = math.comb(min(kinds.categories, screening.MOST_COLUMNS), 2)
        nanoseconds += quick_fit + 60 * offered * screened
        nanoseconds += _n_statistics(shape) * (3e5 + 250 * shape.rows)
    return NS * nanoseconds


def _n_statistics(shape: Shape) -> int:
    most = screening.MOST_PAIRS // min(shape.n_outputs, categories.MOST_CLASSES)
    return shape.kinds.wide + min(math.comb(shape.kinds.categories, 2), most)


def _with_recipe(learner: Learner, recipe: FeatureRecipe) -> Learner:
    model = learner.cost_model
    plain = model.plain if isinstance(model, _DerivedCost) else model
    return replace(learner, recipe=recipe, cost_model=_DerivedCost(plain, recipe))


@dataclass(frozen=True)
class _DerivedCost:
    """A cost model that is told the user's shape, and answers for the derived one."""

    plain: Callable[[Shape, Setting], Cost]
    recipe: FeatureRecipe

    def __call__(self, shape: Shape, setting: Setting) -> Cost:
        return self.plain(derived_shape(shape, self.recipe), setting)
