"""Reopening a study from its folder."""

import json
import os
from copy import deepcopy
from pathlib import Path
from typing import Any

from foldwise.api.study import Study
from foldwise.export.model_file import load
from foldwise.model.model import Model, predictor_of
from foldwise.report import folder
from foldwise.report.saved_outcome import SavedOutcome
from foldwise.runtime.messages import Finding
from foldwise.runtime.outputs import REPORT, writing
from foldwise.study.methods import BLEND
from foldwise.study.results.footprint import Footprint
from foldwise.study.results.results_file import RESULTS_FORMAT


def load_study(path: str | os.PathLike[str]) -> Study:
    """Reopen the folder that `compare` wrote, without its table, and running no code from it.

    The study has its model, ranking, estimates, held-out predictions and report, and goes to
    `refit` and to `plots`, but for those that refit on the table: `importance` and
    `learning_curve`. Its `model` is that of model.fw, which is never another library's. Its
    predictions have the rows' weights only if it was run with `keep_rows`. A folder from a release
    that kept no predictions opens with the rest.
    """
    page, model, results, _, predictions = (Path(path).expanduser() / n for n in folder.OUTPUTS)
    if not results.is_file():
        raise FileNotFoundError(
            f"There is no results.json in {str(path)!r}. Name the folder that compare wrote."
        )
    predictor = predictor_of(load(model))
    try:
        content = json.loads(results.read_bytes())
        if content["format"] <= RESULTS_FORMAT:
            return SavedStudy(SavedOutcome(content, predictor, predictions), page)
    except Exception as error:  # Damage can surface from JSON, zip, NumPy or any missing key.
        raise ValueError(
            f"The study in {str(path)!r} is damaged ({type(error).__name__}: {error}). Copy the "
            "folder again, or compare again."
        ) from error
    raise ValueError(f"{str(path)!r} is from a newer Foldwise. Upgrade Foldwise to open it.")


class SavedStudy(Study):
    """A study as its folder has it."""

    _outcome: Any

    def __init__(self, saved: SavedOutcome, page: Path) -> None:
        self._outcome, self._page_path, results = saved, page, saved.results
        self.model = self.storable_model = Model(saved.predictor)
        self.winner, self.estimate, self.methods = saved.winner.name, saved.estimate, saved.ranking
        self.best_method = next(row.name for row in self.methods if row.name != BLEND)
        self.test = saved.estimate_of(results["test"]) if results.get("test") else None
        self.warnings = [Finding(**each) for each in results["warnings"]]

    def to_dict(self) -> dict[str, Any]:
        """Return the content of results.json."""
        return dict(deepcopy(self._outcome.results))

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Copy the folder's report, and return the path."""
        with writing(path, REPORT) as draft:
            draft.write_bytes(self._page_path.read_bytes())
        return Path(path)

    def __repr__(self) -> str:
        return super(Study, self).__repr__()

    def _caption(self) -> str:
        results = self._outcome.results
        return " ".join(part["summary"] for part in (results, results.get("test")) if part)

    def _footprints(self) -> list[Footprint]:
        return [Footprint(*map(r.get, Footprint._fields)) for r in self._outcome.results["methods"]]

    def _notes(self) -> list[str]:
        return [*self._outcome.results["notes"], *(finding.message for finding in self.warnings)]
