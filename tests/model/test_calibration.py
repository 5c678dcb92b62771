import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from foldwise.model.blend import blend_weights
from foldwise.model.calibration import Calibration, score_gaps
from foldwise.model.decision import Decision
from foldwise.model.softmax_fit import fit_softmax
from foldwise.runtime.arrays import softmax


@pytest.mark.parametrize("seed", range(5))
def test_the_solver_agrees_with_a_general_optimiser(seed):
    random = np.random.default_rng(seed)
    truth, weights = random.integers(0, 4, 300), random.uniform(0.5, 2, 300)
    signal = np.array([1, 0.5, -0.5])[:, None, None] * np.eye(4)[truth]
    terms = (signal + random.normal(size=(3, 300, 4))).astype(np.float32)
    doubt = 1 / (weights.sum() + 2)
    targets = np.where(np.eye(4)[truth], 1 - doubt, doubt / 3)

    def loss(x):
        logs = log_softmax(np.tensordot(x[:3], terms, 1) + x[3:], axis=1)
        penalty = 0.5 * ((x[:3] - 0.3) ** 2).sum() + 2 * (x[3:] ** 2).sum()
        return penalty - weights @ (targets * logs).sum(axis=1)

    expected = minimize(loss, np.zeros(7), bounds=[(0, None)] * 3 + [(None, None)] * 4).x
    found = np.concatenate(fit_softmax(terms, truth, weights, np.full(3, 0.3), 1.0, 4.0))
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert found[2] == 0


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_margins_of_any_scale_become_the_true_probabilities(scale):
    random = np.random.default_rng(0)
    margin = random.normal(size=20_000)
    chance = expit(2 * margin - 1)
    gaps = score_gaps(np.column_stack([-margin, margin]) * scale, "margin").astype(np.float32)
    truth = (random.random(len(margin)) < chance).astype(np.int64)
    calibration = Calibration.learn(gaps, truth, np.ones(len(truth)))
    assert np.abs(softmax(calibration.logits(gaps))[:, 1] - chance).max() < 0.03


def test_perfect_scores_on_few_rows_do_not_claim_certainty():
    truth = np.arange(10) % 2
    gaps = score_gaps(np.eye(2)[truth], "probability").astype(np.float32)
    top = softmax(Calibration.learn(gaps, truth, np.ones(10)).logits(gaps)).max(axis=1)
    assert ((top > 0.85) & (top < 0.95)).all()


def test_a_blend_adds_independent_evidence_and_drops_noise():
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, 5000)
    logits = [strength * np.eye(3)[truth] + random.normal(size=(5000, 3)) for strength in (1, 1, 0)]
    np.testing.assert_allclose(blend_weights(logits, truth, np.ones(5000)), [1, 1, 0], atol=0.08)


def test_decision_rules():
    probabilities = np.array([[0.9, 0.1], [0.8, 0.2], [0.5, 0.5], [0.1, 0.9]])
    assert Decision(1).codes(probabilities).tolist() == [0, 0, 0, 1]
    assert Decision(1, threshold=0.2).codes(probabilities).tolist() == [0, 1, 1, 1]
    assert Decision(0, threshold=0.85).codes(probabilities).tolist() == [0, 1, 1, 1]
    assert Decision(1, costs=np.array([[0.0, 1], [5, 0]])).codes(probabilities).tolist() == [
        0,
        1,
        1,
        1,
    ]


def test_many_classes_reach_the_optimum_without_the_whole_hessian():
    random = np.random.default_rng(0)
    logits = random.normal(size=(4000, 40))
    bias = np.linspace(-1, 1, 40)
    truth = (2 * logits + bias + random.gumbel(size=logits.shape)).argmax(axis=1)
    gaps = (logits.max(axis=1, keepdims=True) - logits).astype(np.float32)
    found = Calibration.learn_linear(gaps, truth, np.ones(4000))
    assert abs(found.slopes[0] / found.unit - 2) < 0.1
    assert np.corrcoef(found.bias, bias)[0, 1] > 0.95
