"""Grid search with scikit-learn's interface, on shared work."""

from collections.abc import Sequence
from numbers import Integral
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn import get_config, model_selection
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter

from foldwise.classifiers.base import Classifier, Setting
from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.data.splits import Split
from foldwise.evaluation.resampling import inputs, protocols
from foldwise.evaluation.resampling.engine import (
    Experiment,
    SplitResult,
    configured,
    run_experiment,
)
from foldwise.evaluation.resampling.inputs import EstimatorInput
from foldwise.evaluation.resampling.nesting import NestsItself, constrain
from foldwise.evaluation.resampling.scoring import (
    Scoring,
    needs_no_model,
    routed_scoring,
    scorers_for,
)
from foldwise.runtime import rules
from foldwise.runtime.messages import counted, listed, warn
from foldwise.schema.frames import as_table

_ERROR_SCORE = rules.one_of("raise") | rules.Rule(
    "a number", lambda value: isinstance(value, int | float | np.number)
)


class GridSearchCV(NestsItself, model_selection.GridSearchCV):
    """Try every setting of a grid by cross-validation, then refit the best on all rows.

    For a Foldwise classifier, settings and folds share work. Any other estimator, a Pipeline
    included, is fitted once for each setting and fold. Parameters and fitted attributes are those
    of scikit-learn's class, with these differences.

    Parameters
    ----------
    scoring : str, callable, list or dict, optional
        Also takes Foldwise's measure names; a loss is negated, so that higher is better. A plain
        function `(estimator, X, y)` needs fitted estimators, so no work is shared for it.
    n_jobs : int, optional
        Threads. None means all cores for a Foldwise classifier, also at the end of a Pipeline,
        and one for any other estimator.
    pre_dispatch : ignored
    scheduler : str or distributed.Client, optional
        A Dask cluster to run on. The scores are the same as without.

    Attributes
    ----------
    cv_results_ : dict of arrays
        Where settings share work, its time is divided equally among them.
    best_score_ : float
        It flatters the best setting. For an honest estimate, pass the search to `evaluate`.
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = 5,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
        scheduler: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.scheduler = scheduler

    def fit(
        self, X: Any, y: Any = None, *, groups: Any = None, time: Any = None, **params: Any
    ) -> Self:
        """Search, then refit.

        No split parts one of the `groups`, or trains on rows at or after the `time` it tests on.
        Other arguments go to the estimator's `fit`; `sample_weight` also weights the scores.
        """
        if get_config()["enable_metadata_routing"] and params:
            return self._fit_routed(X, y, groups, time, params)
        _ERROR_SCORE.check("GridSearchCV's error_score", self.error_score)
        settings = list(model_selection.ParameterGrid(self.param_grid))
        if not settings:
            raise ValueError("param_grid holds no setting. Give a dict of parameter to values.")
        data, reducer = self._prepared(X, y, groups, time, params)
        splits = self._splits(data, groups)
        if self.verbose:
            print(f"Trying {counted(len(settings), 'setting')} on {counted(len(splits), 'split')}")
        training_rows = max(len(split.train) for split in splits) if self.return_train_score else 0
        records_errors = self.error_score != "raise"
        experiment = Experiment(
            self.estimator, data, splits, reducer, settings, training_rows, records_errors
        )
        outcomes = run_experiment(experiment, self.n_jobs, self.scheduler)
        names = list(_first_success(outcomes, self.error_score).reduced[0])
        self.multimetric_ = names != ["score"]
        self.scorer_ = reducer.scorers.get("score", reducer.scorers)
        self.n_splits_ = len(splits)
        self.cv_results_ = _results(settings, outcomes, names, self.error_score, training_rows > 0)
        if self.refit or not self.multimetric_:
            self._choose(names)
        if self.refit:
            self._refit(data, y, params)
        return self

    def _prepared(
        self, X: Any, y: Any, groups: Any, time: Any, params: dict[str, Any]
    ) -> tuple[EstimatorInput, Scoring]:
        pairwise = inputs.is_pairwise(self.estimator)
        X, weights = inputs.indexable_rows(X, pairwise), params.get("sample_weight")
        y = y if y is None else inputs.indexable_rows(y)
        rows = None
        has_one_output = y is None or np.shape(y[:1])[1:] in ((), (1,))
        if is_classifier(self.estimator) and has_one_output:
            warn_of_index_mismatch(X, y=y, groups=groups, time=time, sample_weight=weights)
            rows = inputs.rows_of(y, inputs.count_rows(X), groups, time, weights)
        elif time is not None:
            raise ValueError("time= needs a classifier and one column of labels. Use a splitter.")
        labels = None if rows is None else rows.labels
        scorers = scorers_for(
            self.scoring, self.estimator, None if labels is None else labels.classes
        )
        if (
            rows is not None
            and inputs.is_swept(self.estimator)
            and params.keys() <= {"sample_weight"}
            and all(map(needs_no_model, scorers.values()))
        ):
            X = as_table(X)
        weights = None if weights is None else np.asarray(weights, dtype=np.float64)
        return EstimatorInput(X, y, rows, pairwise, params), Scoring(scorers, y, labels, weights)

    def _splits(self, data: EstimatorInput, groups: Any) -> list[Split]:
        rows, n_rows = data.rows, inputs.count_rows(data.X)
        X = getattr(data.X, "cells", data.X)
        if rows is not None and rows.is_constrained:
            return protocols.splits_from(self.cv, rows, X)
        if rows is not None and isinstance(self.cv, Integral):  # On codes, which is quicker.
            codes = rows.labels.codes
            pairs = model_selection.StratifiedKFold(self.cv).split(codes, codes)
            return protocols.given_splits(pairs, n_rows)
        splitter = model_selection.check_cv(self.cv, data.y, classifier=rows is not None)
        return protocols.given_splits(splitter.split(X, data.y, groups), n_rows)

    def _choose(self, names: list[str]) -> None:
        results = self.cv_results_
        if callable(self.refit):
            self.best_index_ = self.refit(results)
            rules.whole(0, len(results["params"]) - 1).check("refit's result", self.best_index_)
        else:
            name = self.refit if self.multimetric_ else "score"
            if name not in names:
                raise ValueError(
                    f"With several scores, refit must be False, a function or one of "
                    f"{listed(names)}, not {self.refit!r}."
                )
            self.best_index_ = results[f"rank_test_{name}"].argmin()
            self.best_score_ = results[f"mean_test_{name}"][self.best_index_]
        self.best_params_ = results["params"][self.best_index_]

    def _refit(self, data: EstimatorInput, y: Any, params: dict[str, Any]) -> None:
        started, best = perf_counter(), configured(self.estimator, self.best_params_)
        if data.rows is not None and not isinstance(best, Classifier):
            params = params | constrain(best, data.rows, data.X)
        best.fit(data.X, y, **params)
        self.best_estimator_, self.refit_time_ = best, perf_counter() - started
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_

    def _fit_routed(self, X: Any, y: Any, groups: Any, time: Any, params: dict[str, Any]) -> Self:
        """scikit-learn's search does the routing, with our scorers and our splits."""
        if self.scheduler is not None:
            raise ValueError("Metadata routing works without a scheduler. Leave one of them out.")
        data, reducer = self._prepared(X, y, groups, time, {})
        search = self._theirs(None if reducer.labels is None else reducer.labels.classes)
        own = {"groups": groups, "time": time}
        own = {name: value for name, value in own.items() if value is not None}
        if own:
            search.cv = [(split.train, split.test) for split in self._splits(data, groups)]
        requested = search.get_metadata_routing().consumes("fit", own)
        has_folds = any(name.split("__")[-1] == "cv" for name in self.estimator.get_params())
        if has_folds and "time" in own.keys() - requested:
            raise ValueError(
                f"Under metadata routing, time cannot reach the folds that {self.estimator!r} "
                "draws itself. Turn routing off."
            )
        search.fit(X, y, **params, **{name: own[name] for name in requested})
        self.__dict__.update({name: v for name, v in vars(search).items() if name.endswith("_")})
        return self

    def _theirs(self, classes: np.ndarray | None) -> model_selection.GridSearchCV:
        parameters = self.get_params(deep=False)
        del parameters["scheduler"]
        parameters["scoring"] = routed_scoring(self.scoring, self.estimator, classes)
        return model_selection.GridSearchCV(**parameters)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return scikit-learn's routing, in which the search itself takes `groups` and `time`."""
        own = MetadataRequest(owner=type(self).__name__)
        for name in ("groups", "time"):
            own.fit.add_request(param=name, alias=True)
        return self._theirs(None).get_metadata_routing().add_self_request(own)

    def __sklearn_clone__(self) -> Self:
        parameters = self.get_params(deep=False)
        scheduler = parameters.pop("scheduler")  # A live connection is shared, not copied.
        return type(self)(**clone(parameters, safe=False), scheduler=scheduler)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if not isinstance(self.scheduler, str):  # A live connection cannot be pickled.
            state["scheduler"] = None
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        tags.array_api_support = False
        return tags


def _first_success(outcomes: list[SplitResult], error_score: Any) -> SplitResult:
    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    if len(errors) == len(outcomes):
        raise errors[0]
    if errors:
        warn(
            f"{len(errors):,} of {len(outcomes):,} fits failed and score {error_score}. The first: "
            f"{type(errors[0]).__name__}: {errors[0]} Set error_score='raise' to stop there.",
            FitFailedWarning,
            stacklevel=3,
        )
    return next(outcome for outcome in outcomes if outcome.error is None)


def _results(
    settings: Sequence[Setting],
    outcomes: list[SplitResult],
    names: list[str],
    error_score: Any,
    with_training: bool,
) -> dict[str, Any]:
    results: dict[str, Any] = {}

    def store(key: str, values: list[float], *, by_split: bool) -> None:
        table = np.array(values, dtype=np.float64).reshape(-1, len(settings))
        if by_split:
            results.update({f"split{number}_{key}": row for number, row in enumerate(table)})
        by_setting = table.T.copy()  # Summed in scikit-learn's order, so that ties fall alike.
        results[f"mean_{key}"], results[f"std_{key}"] = by_setting.mean(1), by_setting.std(1)

    store("fit_time", [outcome.fit_time for outcome in outcomes], by_split=False)
    store("score_time", [outcome.score_time for outcome in outcomes], by_split=False)
    for parameter in dict.fromkeys(name for setting in settings for name in setting):
        results[f"param_{parameter}"] = _parameter_column(settings, parameter)
    results["params"] = settings
    for name in names:
        for side, part in enumerate(("test", "train")[: 1 + with_training]):
            values = [o.reduced[side][name] if o.reduced else error_score for o in outcomes]
            store(f"{part}_{name}", values, by_split=True)
            if part == "test":
                results[f"rank_test_{name}"] = _ranks(results[f"mean_test_{name}"], name)
    return results


def _parameter_column(settings: Sequence[Setting], name: str) -> np.ma.MaskedArray:
    absent = np.array([name not in setting for setting in settings])
    values = [setting[name] for setting in settings if name in setting]
    numeric = all(isinstance(value, int | float | np.number) for value in values)
    given = np.array(values) if numeric else np.fromiter(values, dtype=object)
    column = np.zeros(len(settings), given.dtype)
    column[~absent] = given
    return np.ma.MaskedArray(column, absent)


def _ranks(means: np.ndarray, name: str) -> np.ndarray:
    undefined = np.isnan(means)
    if undefined.any():
        warn(
            f"The test {name} of {counted(int(undefined.sum()), 'setting')} is undefined in some "
            "split, so they rank last. Use fewer folds, or another scoring.",
            stacklevel=4,
        )
    losses = np.where(undefined, np.inf, -means)
    return (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)
