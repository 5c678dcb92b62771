"""The report's thresholds and sure answers, against what the delivered model then does."""

import json
import re
import shlex
from html import unescape

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 2100


def rows(count, seed, seasons=None):
    """A rare class that a weak signal foretells, and that grows commoner with the season."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 8))
    X[:, 0] = random.uniform(0, 1, count) if seasons is None else seasons
    return X, (random.logistic(size=count) < 2 * X[:, 0] + 0.8 * X[:, 1] - 3.8).astype(int)


def page_of(study, tmp_path):
    return unescape(study.report(tmp_path / "report.html").read_text())


def assert_within_sampling_error(told, found, n_rows):
    share = (np.asarray(told) + found) / 2
    error = np.sqrt((share * (1 - share) + 1 / n_rows) / n_rows)
    assert (np.abs(np.asarray(told) - found) / error).max() < 4


@pytest.mark.parametrize(
    ("methods", "design"),
    [
        (["logistic"], "time"),
        (["logistic", "bayes", "tree"], "time"),
        ([LogisticRegression()], "time"),
        (["tree"], "plain"),
        (["tree"], "groups"),
        (["tree"], "weights"),
        (["knn"], "plain"),
    ],
    ids=str,
)
def test_the_slider_flags_what_the_model_flags(methods, design, tmp_path):
    seasons = np.linspace(0, 1, ROWS)
    X, y = rows(ROWS, 0, seasons)
    new, labels = rows(20_000, 1, np.linspace(6 / 7, 1, 20_000) if design == "time" else None)

    def weights(X):
        return np.where(X[:, 1] > 0, 3.0, 1.0) if design == "weights" else np.ones(len(X))

    options = {
        "time": {"time": seasons},
        "groups": {"groups": np.arange(ROWS) % 300},
        "weights": {"sample_weight": weights(X)},
    }.get(design, {})
    study = fw.compare(X, y, methods, "roc_auc", progress=False, **options)
    figures = json.loads(re.search(r'data-figures="(\{.*?\})">', page_of(study, tmp_path))[1])
    stops = figures["stops"][:40:3]
    flags = [study.model.with_decision(threshold=float(stop[0])).predict(new) for stop in stops]
    caught, alarms = np.array([stop[1:] for stop in stops]).T / figures["total"]
    n_rows = ROWS / 7 if design == "time" else ROWS
    for told, found in ((caught + alarms, flags), (caught, np.multiply(flags, labels))):
        assert_within_sampling_error(told, np.average(found, 1, weights(new)), n_rows)


@pytest.mark.parametrize("method", ["tree", "forest"])
def test_the_table_of_sure_answers_settles_what_the_model_settles(method, tmp_path):
    random = np.random.default_rng(0)
    y = random.integers(3, size=10_000)
    X = random.normal(size=(len(y), 3)) + 1.5 * np.eye(3)[y]
    study = fw.compare(X[:900], y[:900], [method], folds=3, progress=False)
    text = re.sub(r"<[^>]+>", " ", page_of(study, tmp_path))
    table = np.array(re.findall(r"at least (\d+)% sure\s+([\d.]+)%\s+([\d.]+)%", text), float)
    least, settled, right = table.T / 100
    chances = study.model.predict_proba(X[900:])
    is_sure = chances.max(axis=1) >= least[:, None]
    assert len(table) > 2
    assert_within_sampling_error(settled, is_sure.mean(axis=1), 900)
    is_right = chances.argmax(axis=1) == y[900:]
    assert_within_sampling_error(settled * right, (is_sure & is_right).mean(axis=1), 900)


def test_the_commands_name_a_positive_class_that_was_guessed(tmp_path):
    X, y = rows(ROWS, 0)
    study = fw.compare(X, np.where(y, "a bit {} late", "on time"), ["logistic"], progress=False)
    text = re.sub(r"<[^>]+>", "", page_of(study, tmp_path))
    command = re.search(r"foldwise predict model.fw new.csv --threshold.*", text)[0]
    assert "--positive=a bit {} late" in shlex.split(command)
    call = re.search(r"study.model.with_decision.*", text)[0]
    assert len(eval(call, {"study": study, "rows": X})) == ROWS
