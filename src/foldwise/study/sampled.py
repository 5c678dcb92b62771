"""A problem whose rows are a sample of a larger source, and what is said of its model."""

from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.data.screening.rows import imbalance
from foldwise.data.weights import relative_weights
from foldwise.model.predictor import Predictor
from foldwise.monitoring.summary import ColumnSummary
from foldwise.runtime.messages import listed
from foldwise.schema.sampling import Sample
from foldwise.study.problem import Problem
from foldwise.study.tuning.every_row import takes_every_row


def as_sample(problem: Problem, sample: Sample, user_weights: Any) -> Problem:
    """The problem of some drawn rows, each weighted by how many rows it stands for."""
    if user_weights is not None:
        mean = np.average(np.asarray(user_weights, dtype=np.float64), weights=sample.weights)
        sample = replace(sample, mean_weight=float(mean))
    if not sample.oversampled:
        return replace(problem, sample=sample)
    weights = relative_weights(problem.labels.weights * sample.weights, len(problem))
    labels = replace(problem.labels, weights=np.ones(len(problem)) if weights is None else weights)
    rows, groups = np.flatnonzero(sample.is_typical), problem.groups
    summary = ColumnSummary.of(problem.table.take(rows), None if groups is None else groups[rows])
    origin = replace(problem.origin, summary=summary)
    findings = [each for each in problem.findings if each.kind != "imbalance"]
    findings += imbalance(problem.labels.take(rows))
    return replace(problem, sample=sample, labels=labels, origin=origin, findings=tuple(findings))


def sample_sentences(problem: Problem, predictor: Predictor) -> list[str]:
    """What was sampled and what was not, and what the estimate is an estimate of."""
    if (sample := problem.sample) is None:
        return []
    how = ", in whole groups" if sample.has_whole_groups else ""
    how += ", from the whole period" if problem.times is not None else ""
    sentences = [
        f"The {sample.counts.sum():,} labelled rows are too many for this machine's memory, so "
        f"choices, estimates and plots come from a random sample of {len(problem):,}{how}."
    ]
    if sample.oversampled:
        sentences.append(
            f"Rows of {listed(sample.oversampled)} are rare, so more of them were drawn, with "
            "weights that restore their share."
        )
    on_all, on_sample = (" and ".join(names) for names in _methods(predictor))
    if on_all:
        rest = f", and {on_sample} on the sample" if on_sample else ""
        sentences.append(
            f"The final model fits {on_all} on every row{rest}. The estimate is for a fit on the "
            "sample, which more rows usually beat."
        )
    else:
        sentences.append(
            "The final model is fitted on the sample too: only boosting and bayes take every row."
        )
    return sentences + [finding.message for finding in sample.findings.values()]


def sample_record(problem: Problem, predictor: Predictor) -> dict[str, Any] | None:
    """The same, for results.json."""
    if (sample := problem.sample) is None:
        return None
    on_all, on_sample = _methods(predictor)
    return {
        "rows": len(problem),
        "source_rows": sample.counts.sum(),
        "source_classes": dict(sorted(zip(sample.classes, sample.counts, strict=True))),
        "oversampled": sample.oversampled,
        "whole_groups": sample.has_whole_groups,
        "fitted_on_every_row": on_all,
        "fitted_on_sample": on_sample,
        "summary": " ".join(sample_sentences(problem, predictor)),
    }


def _methods(predictor: Predictor) -> tuple[list[str], list[str]]:
    """Those of the model that were fitted on every row, and the others."""
    names = dict.fromkeys(member.method for member in predictor.members)
    on_all = {member.method for member in predictor.members if takes_every_row(member.estimator)}
    return [name for name in names if name in on_all], [n for n in names if n not in on_all]
