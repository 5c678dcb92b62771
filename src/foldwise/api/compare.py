"""The main job: `compare` methods on a table, or `fit` one of them."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

from foldwise.api.job import Job
from foldwise.api.run_folder import run_and_write
from foldwise.api.study import Study
from foldwise.data.screening import TextChoice
from foldwise.model.model import Model
from foldwise.runtime.messages import DataWarning
from foldwise.runtime.progress import Progress
from foldwise.schema.sampling import Sampling
from foldwise.study.methods.custom import Method
from foldwise.study.sampled import sample_sentences
from foldwise.study.single import fit_one


def compare(
    X: Any,
    y: Any,
    methods: Sequence[str | Method | Any] | None = None,
    metric: str | Callable[..., float] | None = None,
    groups: Any = None,
    costs: Any = None,
    budget: float | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    *,
    time: Any = None,
    sample_weight: Any = None,
    monotone: Mapping[Any, int] | None = None,
    prefer: Literal["best", "simple"] = "best",
    keep_rows: bool = False,
    max_columns: int | None = None,
    order: Sequence[Any] | None = None,
    by: Any = None,
    folds: Any = None,
    gap: Any = None,
    settings: Mapping[str, Any] | None = None,
    test: Any = None,
    positive: Any = None,
    threshold: float | str | None = None,
    capacity: float | str | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    class_weights: Mapping[Any, float] | None = None,
    use: Collection[str] = (),
    text: TextChoice = None,
    scheduler: Any = None,
    out: str | os.PathLike[str] | None = None,
    title: str | None = None,
    progress: bool = True,
) -> Study:
    """Tune every method on the same folds, rank them honestly, and deliver their blend.

    Parameters
    ----------
    X : array, dataframe or path
        Numbers, categories, dates, texts and missing values, as they are. With a file, which may
        be larger than memory, `y`, `groups`, `time` and `sample_weight` name its columns.
    y : array or series
        A label of any type for each row.
    methods : list, optional
        Names such as "logistic", "forest", "boosting" and "blend" (by default, all of ours),
        scikit-learn classifiers or pipelines, and `Method`s. The baseline always takes part.
    metric : str or scorer, optional
        What to rank by: a name as in scikit-learn, or a scorer from `make_scorer`. By default
        "accuracy"; but "cost" with `costs`, and where a class is rare "roc_auc", or "log_loss"
        for more than two classes.
    groups : array, optional
        Rows that share a value stay in one fold, at every level.
    costs : dict or matrix, optional
        `{class: cost of missing it}`, `{(true, predicted): cost}`, or a matrix with true classes
        as rows. The model then predicts the cheapest decision.
    budget : float, optional
        Seconds for the whole study, first compiling aside. Results then depend on the clock.
    n_jobs : int, optional
        Threads; every usable core by default. Results do not depend on it.
    random_state : int, default=0
    time : array, optional
        Numbers or dates. Every fit then trains on earlier rows than it is tested on.
    sample_weight : array, optional
        How much each row counts, in every fit and every measure. Only the proportions matter.
    monotone : dict, optional
        1 or -1 for each column with which the probability of `positive` may only rise or fall.
        Methods that cannot promise that are left out.
    prefer : {"best", "simple"}, default="best"
        "best" delivers the blend, if the study has one, unless it adds nothing to the best method
        or is shown to be worse. "simple" delivers the simplest method that the inner folds cannot
        tell from that.
    keep_rows : bool, default=False
        Let the model and the report hold training rows. Otherwise "knn", "svm" and
        "kernel-perceptron" are ranked, but delivered only where `methods` names them.
    max_columns : int, optional
        Deliver a model that needs only this many columns, which its `feature_names_in_` lists.
        Every fold chooses its own, so the estimate allows for the choice.
    order : list, optional
        The classes from lowest to highest; by default, an ordered categorical's. It is the model's
        `order_`, and that of a matrix of `costs`, of the report and of files, and of the metrics
        "quadratic_weighted_kappa" and "mean_class_distance". `classes_` stays sorted.
    by : str, list of str or array, optional
        Also measure the held-out predictions for each group of these columns, as `validate` does.
        Numbers and dates of over 20 values go in five bands; "Age:25,60" gives the edges, and
        "Store:each" keeps every value apart.
    folds : int, splitter, list of (train, test) or array, optional
        How many outer folds: by default 5, or a single split for a very large table. Or up to 100
        splits of your own: a scikit-learn splitter, pairs of row positions, or each row's fold,
        where -1 is never tested. A split's choices are made on the other splits, cut down to its
        training rows, or else on three folds of those. They must respect `groups` and `time`.
    gap : str, timedelta or number, optional
        How long a label takes to arrive, such as "30d", "2w" or "12h"; a number if `time` is one.
        No fit, choice or derived column then uses a label from so soon before the rows that it is
        tested on. The delivered model still learns from every row.
    settings : dict, optional
        Parameters to fix while the rest are tuned, as in `{"boosting": {"max_depth": 3}}`.
    test : (X, y), (X, y, sample_weight), (X, y, sample_weight, groups) or path, optional
        Rows on which the delivered model is scored once, as `Study.test`. They take part in
        nothing else. Any rows or groups that are also in training are named.
    positive : label, optional
        The class that precision, recall and `threshold` refer to. Of two, it is by default the
        one whose label is 1, true or yes, the last of an `order`, or else the rarer. Where that
        is not the last in sorted order, a threshold, constraint or `monotone` needs it named.
    threshold : float or "auto", optional
        Predict `positive` from this probability up. "auto" tunes it for `metric`.
    capacity : float, optional
        The share of rows that can be reviewed, as 0.02 or "2%". The study ranks by recall within
        that share of the likeliest rows, and the model flags about that share.
    min_precision, min_recall : float, optional
        Set the threshold so that this measure of `positive` holds on new rows, with a margin for
        luck, and rank by the other. If it cannot, the study says so, and delivers the nearest.
    class_weights : dict, optional
        Rank by accuracy in which each class counts this much.
    use : list of str
        Columns to use even if they look like identifiers.
    text : list of str, dict or False, optional
        Overrules the guess of which columns to read as words: a list of columns that are text,
        a dict such as `{"title": True, "code": False}`, or False for none at all.
    scheduler : str or distributed.Client, optional
        Run the tasks on this Dask cluster.
    out : path, optional
        Write report.html, model.fw, results.json, held_out.csv and, for `load_study`,
        predictions.npz here. Finished tasks are recorded there too, so that the same call resumes
        a study that was cut short. Files of those names that Foldwise did not write are never
        replaced: the study is refused.
    title : str, optional
        The report's title.
    progress : bool, default=True
        Show progress on standard error.

    Notes
    -----
    The baseline gives the one best answer for accuracy and cost; always the class, for its F1,
    precision or recall (so recall alone can show no skill); random guesses in the best proportions,
    for averaged F1 and MCC; one score for every row, for ROC AUC and average precision; the
    classes' shares, for log loss and the Brier score; and the best of these, for a scorer. It can
    win only where the decision rule would give its answer, and is otherwise listed last.

    The estimator that a scorer is given replays calibrated held-out predictions for exactly the
    rows in its `X`, and has no other use.

    With no `order`, an ordered pandas categorical of three or more classes gives its own; a matrix
    of `costs` is then still read in sorted order.
    Numbers, even as text, and a Polars Enum give theirs when the metric needs one. A step that no
    row has still counts in distances, if the order names it.
    """
    job = Job.of(locals(), Sampling(is_for_study=True, shows_progress=progress))
    return run_and_write(job, Progress(progress), out)


def fit(
    X: Any,
    y: Any,
    method: str,
    settings: Mapping[str, Any] | None = None,
    *,
    metric: str | Callable[..., float] | None = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    folds: Any = None,
    sample_weight: Any = None,
    monotone: Mapping[Any, int] | None = None,
    order: Sequence[Any] | None = None,
    costs: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    capacity: float | str | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    use: Collection[str] = (),
    text: TextChoice = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Model:
    """Fit one method without tuning, and calibrate it on cross-validated scores.

    `settings` are parameters of the method's estimator, such as `{"C": 10}`. `metric` is the
    measure that the model promises, and that `validate` goes by. The other arguments are those of
    `compare`.

    The model of "knn", "svm" or "kernel-perceptron" holds training rows. The others hold none, and
    so do not learn a class that has only one row.
    """
    job = Job.of(locals() | {"settings": None}, Sampling())
    for finding in job.problem.findings:
        warnings.warn(finding.message, DataWarning, stacklevel=2)
    predictor = fit_one(
        job.problem, job.objective, method, settings or {}, job.options, Progress(shown=False)
    )
    if sentences := sample_sentences(job.problem, predictor):
        warnings.warn(" ".join(sentences), DataWarning, stacklevel=2)
    return Model(predictor)
