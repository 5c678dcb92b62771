"""`foldwise.scorecard` and its command, from the table to points, reasons and the report."""

import io
import json
import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")
QUICK = {"against": None, "folds": 3, "progress": False}


def loans(n_rows, seed=0, shift=0.0):
    random = np.random.default_rng(seed)
    income, debt, noise = random.normal(size=(3, n_rows)).round(2)
    home, days = random.choice(["own", "rent", "other"], n_rows), random.integers(0, 900, n_rows)
    logits = debt + shift - income + (home == "rent") + days / 600 - 2.5
    X = pl.DataFrame(
        {
            "noise": noise,
            "income": pl.Series(np.where(np.arange(n_rows) % 8, income, np.nan)).fill_nan(None),
            "debt": debt + shift,
            "home": home,
            "opened": [date(2020, 1, 1) + timedelta(int(day)) for day in days],
        }
    )
    return X, np.where(random.random(n_rows) < expit(logits), "bad", "good")


X, y = loans(3000)
TEST = loans(1000, seed=1, shift=0.7)


@pytest.fixture(scope="module")
def study():
    options = QUICK | {"against": "logistic", "test": TEST, "by": "home"}
    return fw.scorecard(X, y, positive="bad", base=500, odds=20, pdo=40, **options)


def by_hand(card, row):
    """Each column's points, from reading the printed ranges."""

    def holds(span, cell):
        if cell is None or span == "(missing)":
            return cell is None and span == "(missing)"
        if isinstance(cell, str):
            return cell in span.strip("{}").split(", ")
        read = date.fromisoformat if isinstance(cell, date) else float
        ends = re.findall(r"(>|<=) (\S+)", span)
        return all((cell > read(end)) == (sign == ">") for sign, end in ends)

    lines = card[1:]["column", "range", "points"].iter_rows()
    return {name: points for name, span, points in lines if holds(span, row[name])}


def test_the_printed_card_gives_the_points_and_they_the_probability(study):
    card, rows = study.model.scorecard(), TEST[0][:200]
    totals = [card["points"][0] + sum(by_hand(card, row).values()) for row in rows.to_dicts()]
    assert card["points"].dtype == pl.Int64 and study.model.points(rows).tolist() == totals
    p = study.model.predict_proba(rows)[:, 0]
    np.testing.assert_allclose(500 + 40 * np.log2((1 - p) / p / 20), totals, atol=1e-9)


def test_the_model_needs_only_the_cards_columns(study):
    assert study.model.feature_names_in_.tolist() == ["income", "debt", "home", "opened"]
    assert study.model.points(X.drop("noise")).tolist() == study.model.points(X).tolist()
    assert fw.scorecard(X, y, max_columns=2, **QUICK).model.n_features_in_ == 2


def test_an_unseen_level_or_gap_gets_neutral_points(study):
    card, row = study.model.scorecard(), X.row(1, named=True)
    own = by_hand(card, row)
    changed = study.model.points([row | {"home": "boat", "debt": None}])
    assert changed == study.model.points([row]) - own["home"] - own["debt"]


def test_the_test_rows_get_gini_ks_and_psi(study):
    found, points, is_bad = (
        study.to_dict()["scorecard"],
        study.model.points(TEST[0]),
        TEST[1] == "bad",
    )
    assert found["test"]["gini"]["value"] == pytest.approx(2 * roc_auc_score(is_bad, -points) - 1)
    ks = ks_2samp(points[is_bad], points[~is_bad]).statistic
    assert found["test"]["ks"]["value"] == pytest.approx(ks)
    debt = study.model.scorecard().filter(column="debt")[:-1]
    edges = [float(span.split()[-1]) for span in debt["range"][:-1]]
    old, new = debt["share"].to_numpy(), np.bincount(np.searchsorted(edges, TEST[0]["debt"])) / 1000
    assert found["psi"]["debt"] == pytest.approx(np.sum((new - old) * np.log(new / old)))
    assert found["psi"]["debt"] > 0.25 > found["psi"]["(total)"] > 0.05 > found["psi"]["home"]


def test_what_it_gives_up_is_a_comparison_on_the_same_folds(study):
    other = fw.compare(X, y, ["logistic"], "roc_auc", folds=3, progress=False)
    folds = [
        [fit.split.test.tolist() for fit in each._outcome.design.fits] for each in (other, study)
    ]
    assert folds[0] == folds[1]
    found = study.to_dict()["scorecard"]["against"]
    assert found["given_up"] == pytest.approx(2 * (other.estimate.value - study.estimate.value))


def test_reasons_are_the_columns_that_lost_most_points(study):
    card, rows = study.model.scorecard(), X[:50]
    best = dict(card.group_by("column").agg(pl.max("points")).iter_rows())
    for row, reasons in zip(rows.to_dicts(), fw.reasons(study.model, rows, 4), strict=True):
        lost = {name: best[name] - points for name, points in by_hand(card, row).items()}
        expected = sorted(filter(None, lost.values()), reverse=True)
        assert [lost[reason.split()[0]] for reason in reasons] == expected


def test_it_is_saved_exported_explained_and_validated_like_any_model(study, tmp_path):
    fw.save(study.model, tmp_path / "card.fw")
    loaded = fw.load(tmp_path / "card.fw")
    assert loaded.scorecard().equals(study.model.scorecard())
    parts = fw.contributions(loaded, X[:20])
    logits = parts.base + parts.values.sum(axis=1)
    np.testing.assert_allclose(
        expit(logits[:, 1] - logits[:, 0]), loaded.predict_proba(X[:20])[:, 1]
    )
    assert fw.validate(loaded, *TEST).to_dict()["drift"][0]["column"] == "debt"
    cells = np.random.default_rng(0).normal(size=(400, 3))
    model = fw.scorecard(cells, cells[:, 1:].sum(axis=1) > 0.5, **QUICK).model
    fw.export_onnx(model, tmp_path / "card.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "card.onnx")
    inputs = {each.name: cells[:, [int(each.name[1:])]] for each in session.get_inputs()}
    found = session.run(["probabilities"], inputs)[0]
    np.testing.assert_allclose(found, model.predict_proba(cells), atol=1e-5)


def test_the_report_is_the_development_document(study, tmp_path):
    page = study.report(tmp_path / "report.html").read_text()
    for wanted in ("WoE", "debt (IV", "none: is weak", "PSI", "Lift", "same folds", 'id="groups"'):
        assert wanted in page
    assert 'class="absent"' not in page
    assert "refuses totals up to 327." in page  # Even odds are 500 - 40 log2(20), or 327.1.
    *_, cut, accepted, rate, _ = re.findall(r">([^<>]+)</td>", page.partition("Test rows, by")[0])
    passes = study.model.points(TEST[0]) >= int(cut)
    assert (accepted, rate) == (f"{passes.mean():.1%}", f"{np.mean(TEST[1][passes] == 'bad'):.1%}")


def test_a_refit_from_its_folder_is_a_card_on_the_same_scale(tmp_path):
    wording = {"debt": "Too much debt"}
    fw.scorecard(X, y, positive="bad", pdo=40, wording=wording, out=tmp_path, **QUICK)
    model = fw.refit(tmp_path, *TEST)
    assert model.scorecard().filter(column="debt")["rows"].sum() == 1000
    p = model.predict_proba(X)[:, 0]
    np.testing.assert_allclose(600 + 40 * np.log2((1 - p) / p / 50), model.points(X), atol=1e-9)
    assert ["Too much debt"] in fw.reasons(model, X[:50], 1)


def test_labels_of_pure_chance_get_a_card_but_no_credit():
    random = np.random.default_rng(0)
    found = fw.scorecard(random.normal(size=(300, 30)), random.random(300) < 0.3, **QUICK)
    assert found.winner == "scorecard" and found.estimate.low < 0.5
    assert "Can I use this? No" in str(found)


def test_groups_time_weights_and_constraints():
    rows = np.arange(len(y))
    roles = {"time": rows // 3, "groups": rows // 3, "sample_weight": 1 + rows % 4}
    found = fw.scorecard(
        X, y, positive="bad", monotone={"debt": -1, "income": -1}, **roles, **QUICK
    )
    card = found.model.scorecard()
    assert "debt" not in card["column"] and card.filter(column="income")["points"][:-1].is_sorted()
    assert found.predictions().rows.min() > 0


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.arange(3000) % 3, {}, "needs two classes, and there are 3"),
        (y, {"bins": 1}, "bins must be a whole number from 2 to 20"),
        (y, {"pdo": 0}, "pdo must be"),
        (y, {"wording": {"salary": "Low pay"}}, "no reason for any column"),
    ],
)
def test_refusals(labels, options, message):
    with pytest.raises(ValueError, match=message):
        fw.scorecard(X, labels, **options, **QUICK)


def test_the_command_scores_with_points_and_the_lenders_wording(foldwise):
    X.with_columns(loan=y).write_csv("loans.csv")
    Path("words.csv").write_text('column,reason\nDebt,"Debt, too high"\nage,Too young\n')
    flags = "--target loan --positive bad --folds 3 --against none --wording words.csv --json"
    ran = foldwise("scorecard", "loans.csv", *flags.split())
    assert json.loads(ran.out)["scorecard"]["card"][0]["column"] == "(base)"
    assert "no wording for 'income', 'home'" in json.loads(ran.out)["notes"][0]
    ran = foldwise("predict", "run/model.fw", "loans.csv", "--reasons", 1)
    scored = pl.read_csv(io.StringIO(ran.out))
    assert scored["points"].to_list() == fw.load("run/model.fw").points(X).tolist()
    assert "Debt, too high" in scored["reason_1"]
    assert scored["reason_1"].str.starts_with("income is").any()
    assert "points" in foldwise("predict", "run/model.fw", "loans.csv").out.partition("\n")[0]


def test_a_stored_card_gives_its_points_and_reasons():
    stored = Path(__file__).parents[1] / "fixtures" / "0.2.0" / "scorecard.fw"
    model, expected = fw.load(stored), json.loads(stored.with_suffix(".json").read_text())
    assert model.points(expected["rows"]).tolist() == expected["points"]
    assert fw.reasons(model, expected["rows"], 1) == expected["reasons"]


def test_validate_gives_the_psi_of_the_development_document(study, tmp_path):
    fw.save(study.model, tmp_path / "card.fw")
    checked = fw.validate(fw.load(tmp_path / "card.fw"), *TEST)
    assert checked.to_dict()["psi"] == pytest.approx(study.to_dict()["scorecard"]["psi"])
    assert "On the card" in checked.report(tmp_path / "page.html").read_text()


def test_psi_goes_by_the_weights():
    tilted = np.exp(-0.7 * TEST[0]["debt"].to_numpy())
    weights = {"sample_weight": np.ones(len(X)), "test": (*TEST, tilted)}
    psi = fw.scorecard(X, y, **weights, **QUICK).to_dict()["scorecard"]["psi"]
    assert psi["debt"] < 0.05  # These weights undo the shift, of over 0.25.
