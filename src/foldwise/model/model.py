"""The public face of what a study delivers."""

from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from foldwise.classifiers.base import Classifier
from foldwise.data.labels import accuracy
from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.model.conformal import cutoff_for
from foldwise.model.decision import likeliest_codes
from foldwise.model.guests import Guest
from foldwise.model.kept_rows import count_kept_rows
from foldwise.model.points import points_of, points_table
from foldwise.model.predictor import Predictor
from foldwise.monitoring.drift import drift_of_call
from foldwise.runtime import rules
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.messages import DataWarning, counted, warn

if TYPE_CHECKING:
    import polars as pl


class Model(ClassifierMixin, BaseEstimator):
    """A fitted, calibrated classifier, from `compare`, `fit` or `load`.

    It takes rows as they were given in training: frames are matched by column name, arrays by
    position. Unseen categories and values far outside the training range raise a `DataWarning`.
    It goes wherever a fitted scikit-learn classifier does, but cannot be fitted again.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted, as are `predict_proba`'s columns. Those from a text file are text.
    order_ : ndarray or None
        The classes from lowest to highest, if they lie on a scale.
    feature_names_in_ : ndarray
        The columns that the model uses.
    estimators_ : list
        The fitted estimators inside: one, or a blend's members.

    Notes
    -----
    New rows are read with the training rows' missing marks, decimal mark and date order. A column
    overrides the last two only if its own cells prove another and none contradicts it. Where
    training does not say, other rows, other columns of numbers or the separator decide. In a list
    of dicts, a key that only some rows have is missing in the others.

    A value is out of range if it lies beyond the training range by more than half its width. In 50
    rows or more, a column also warns if it spans under a tenth of the middle 80% of the training
    values, or its share of gaps is over 50 points above that in training.
    """

    def __init__(self, _predictor: Predictor) -> None:
        self._predictor = _predictor

    @property
    def classes_(self) -> np.ndarray:
        return self._predictor.classes[self._predictor.sorted_codes]

    @property
    def order_(self) -> np.ndarray | None:
        return None if self._predictor.origin.order is None else self._predictor.classes.copy()

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self._predictor.column_names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self._predictor.column_names)

    @property
    def estimators_(self) -> list[Classifier[Any]]:
        fitted = (member.estimator for member in self._predictor.members)
        return [each.estimator if isinstance(each, Guest) else each for each in fitted]

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class: the most probable, unless costs or a threshold were set."""
        return self._predictor.classes[self._apply(X)[0]]

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's calibrated probability, in the order of `classes_`."""
        return self._apply(X)[1].take(self._predictor.sorted_codes, axis=1)

    def predict_top(self, X: Any, n: int = 3) -> np.ndarray:
        """Return each row's `n` likeliest classes, from the likeliest: an array of (rows, n)."""
        rules.whole(1, len(self.classes_)).check("n", n)
        return self._predictor.classes[likeliest_codes(self._apply(X)[1], n)]

    def predict_set(self, X: Any, coverage: float = 0.9) -> Bools:
        """Return, for each row and each of `classes_`, whether the class is in the row's set.

        Over rows like those of training, a share `coverage` of the sets hold the true class.
        Several classes say "not sure", and so does none. The decision rule plays no part.

        The model stores a cutoff for every tenth of a point of coverage, and finer above 99.9%.
        With row weights, coverage is a share of the weight. Rows of one group count as independent,
        so with few groups it strays further. Ties are included, so a model with few distinct
        probabilities, such as a tree, covers more than was asked.
        """
        cutoff = cutoff_for(self._predictor.sets, coverage)
        return self._apply(X)[1].take(self._predictor.sorted_codes, axis=1) >= cutoff

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows that `predict` gets right. The label 1 matches the class "1"."""
        warn_of_index_mismatch(X, y=y, sample_weight=sample_weight)
        return accuracy(self._predictor.classes, self._apply(X)[0], y, sample_weight)

    def with_decision(
        self, *, threshold: float | None = None, costs: Any = None, positive: Any = None
    ) -> "Model":
        """Return a model with the same probabilities and another rule for choosing the class.

        Parameters
        ----------
        threshold : float, optional
            Answer the positive class from this probability up.
        costs : mapping or matrix, optional
            As for `compare`: answer the class of least expected cost. A matrix follows `order_`,
            if there is one. With neither this nor a threshold, the answer is the most probable.
        positive : label, optional
            The class that the threshold is for; by default, this model's. It must be named where
            the study took the rarer class as positive, and that is not the last of `classes_`.
        """
        return Model(self._predictor.with_decision(threshold, costs, positive))

    def scorecard(self) -> "pl.DataFrame":
        """Return the table of points of a scorecard, or of the method "additive".

        A scorecard has each line's `column`, `range` and whole `points`, its training `rows`,
        `share`, `event_rate` and `woe`, and its column's `iv`. The first line is for every row.

        An additive model has `column`, `range`, and `points` in log odds of `class`: of two, the
        positive one. With more, the probabilities are the softmax of the classes' sums.
        """
        return points_table(self._predictor)

    def points(self, X: Any) -> Ints:
        """Return each row's total on a scorecard: `base + pdo * log2((1 - p) / p / odds)`."""
        return points_of(self._predictor, self._apply(X)[1])

    def fit(self, X: Any = None, y: Any = None, **_: Any) -> NoReturn:
        """Refuse. Doing nothing would let cross-validation score the model on its own rows."""
        raise TypeError(
            "A Model is already fitted, and cannot be fitted again. Call foldwise.compare or "
            "foldwise.fit on the new rows, or wrap it in sklearn.frozen.FrozenEstimator to keep it "
            "as it is."
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return no parameters: its members' are in `estimators_`."""
        return {}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.categorical = True
        return tags

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        methods = " + ".join(member.method for member in self._predictor.members)
        columns = counted(len(self._predictor.schema), "column")
        n_rows = count_kept_rows(self._predictor)
        held = f"; holds {counted(n_rows, 'training row')}" if n_rows else ""
        return f"<Model: {methods}; {columns}, {len(self.classes_)} classes{held}>"

    def _apply(self, X: Any) -> tuple[Ints, Floats]:
        predictor = self._predictor
        table = predictor.rows(X)
        answers = predictor.apply(table)
        if predictor.origin.summary is not None:
            for finding in drift_of_call(predictor, table, answers):
                warn(finding.message, DataWarning, stacklevel=3)
        return answers


def predictor_of(model: Any) -> Predictor:
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Model):
        return model._predictor
    if isinstance(model, Classifier):
        return Predictor.around(model)
    raise ValueError(
        f"This needs a Foldwise classifier of table rows, not a {type(model).__name__}. Use the "
        "model from `compare` or `fit`; a detector goes to `foldwise detector find`."
    )
