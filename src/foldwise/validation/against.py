"""A model against an older one, on the same rows."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.data.labels import matching_codes
from foldwise.evaluation.display import json_number
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.inference.significance import TestResult, paired_rows_test
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.model.batch import Scored
from foldwise.model.predictor import Predictor
from foldwise.model.scoring import answers, gives_margins
from foldwise.monitoring.tally import Tally
from foldwise.runtime.messages import listed
from foldwise.validation.criteria import Criteria, titled

_MOST_TESTED_SCORES = 1_000_000  # Rows by classes.
_CHANGES_IN_JSON = 1_000


@dataclass(frozen=True, eq=False)
class PairedMeasure:
    """One measure of both models. `test` is on `n_tested` rows: all, unless they are very many."""

    name: str
    new: Estimate
    old: Estimate
    sign: int
    test: TestResult
    n_tested: int

    @property
    def difference(self) -> float:
        return self.new.value - self.old.value

    @property
    def verdict(self) -> str | None:
        if np.isnan(self.difference + self.test.p_value):
            return None
        if self.test.p_value >= 0.05:
            return "no clear difference"
        return "better" if self.sign * self.difference < 0 else "worse"


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model beside an older one. `changes` has each row's place, `old` and `new`."""

    changes: pl.DataFrame
    paired: PairedMeasure | None

    def transitions(self) -> Counter[tuple[str, str]]:
        counts = self.changes.group_by("old", "new").len().sort("old", "new")
        return Counter({(old, new): count for old, new, count in counts.iter_rows()})

    def to_dict(self) -> dict[str, Any]:
        paired = self.paired
        return {
            "measure": paired and paired.name,
            "new": paired and titled(paired.new),
            "old": paired and titled(paired.old),
            "difference": paired and json_number(paired.difference),
            "p_value": paired and json_number(paired.test.p_value),
            "test": paired and paired.test.test,
            "tested_rows": paired and paired.n_tested,
            "verdict": paired and paired.verdict,
            "changed": len(self.changes),
            "transitions": [
                {"old": old, "new": new, "rows": count}
                for (old, new), count in self.transitions().most_common()
            ],
            "changed_rows": self.changes.head(_CHANGES_IN_JSON).to_dicts(),
        }


class ComparisonTally:
    """The old model's totals, the changed decisions, and a uniform sample for the paired test."""

    def __init__(self, old: Predictor, classes: np.ndarray, criteria: Criteria, new: Tally) -> None:
        self._codes = matching_codes(old.classes, classes)
        if sorted(self._codes) != list(range(len(classes))):
            raise ValueError(
                f"The model's classes are {listed(classes)}, and the old one's are "
                f"{listed(old.classes)}. Compare models of the same classes."
            )
        self._old, self._new_tally = old, new
        self._criteria = replace(criteria, gives_probabilities=not gives_margins(old))
        self._tally, self._names = self._criteria.new_tally(), pl.Enum(criteria.classes.tolist())
        self._changes: list[pl.DataFrame] = []
        self._sample: list[tuple[Predictions, Predictions]] = []
        self._share, self._random = 1.0, np.random.default_rng(0)

    def add(self, scored: Scored) -> None:
        batch, truth, codes, _, scores = scored
        assert batch.old_table is not None
        old_codes, _, old_scores = answers(self._old, batch.old_table)
        old_codes, old_scores = self._codes[old_codes], old_scores[:, self._codes.argsort()]
        self._tally.add(truth, old_codes, old_scores)
        names = self._names.categories.cast(self._names)
        decisions = batch.lines.to_frame().with_columns(old=names[old_codes], new=names[codes])
        self._changes.append(decisions.filter(codes != old_codes))
        kept = (truth >= 0) & (truth < len(names)) & (self._random.random(len(truth)) < self._share)
        new = self._new_tally.predictions(truth, codes, scores)
        old = self._tally.predictions(truth, old_codes, old_scores)
        self._sample.append((new.take(kept), old.take(kept)))
        while sum(len(new) for new, _ in self._sample) * len(names) > _MOST_TESTED_SCORES:
            self._halve_the_sample()

    def comparison(self, metric: str) -> Comparison:
        paired = self._paired(metric) if self._tally.class_rows.any() else None
        return Comparison(pl.concat(self._changes), paired)

    def _paired(self, name: str) -> PairedMeasure:
        if self._criteria.measure(name).needs == "probabilities" and gives_margins(self._old):
            name = "roc_auc"
        measure = self._criteria.measure(name)
        first, second = map(Predictions.joined, zip(*self._sample, strict=True))
        test = TestResult(np.nan, np.nan, np.nan, "none")
        if len(first):
            test = paired_rows_test(measure, first, second)
        tallies = self._new_tally, self._tally
        now, before = (self._criteria.scorecard(tally).estimate(name) for tally in tallies)
        return PairedMeasure(name, now, before, measure.sign, test, len(first))

    def _halve_the_sample(self) -> None:
        new, old = map(Predictions.joined, zip(*self._sample, strict=True))
        kept = self._random.random(len(new)) < 0.5
        self._sample, self._share = [(new.take(kept), old.take(kept))], self._share / 2
