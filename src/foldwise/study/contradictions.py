"""Options that cannot go together. Every front refuses them here, before any work."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from foldwise.runtime.messages import Message, Setting, listed

CONSTRAINTS = ("capacity", "min_precision", "min_recall")
_EXCLUSIVE = {
    (*CONSTRAINTS, "threshold"): "each sets the threshold",
    (*CONSTRAINTS, "costs", "cost"): "each sets the decision rule",
    ("folds", "fold_column"): "each says what the folds are",
    ("test_table", "test_query"): "each says what the test rows are",
}
_EXCLUSIVE_FOR_A_COLUMN = (("drop", "increasing", "decreasing"), ("drop", "use"))


def refuse_contradictions(options: Mapping[str, Any]) -> None:
    """`options` go by their names in Python, or else by their flags'. None means not given."""
    given = {name: value for name, value in options.items() if value is not None}
    for parts in _contradictions(given):
        raise ValueError(Message(*parts))


def _contradictions(given: Mapping[str, Any]) -> Iterator[tuple[str | Setting, ...]]:
    for names, reason in _EXCLUSIVE.items():
        for one, other in combinations([Setting(name) for name in names if name in given], 2):
            yield one, " and ", other, f" cannot go together: {reason}. Give one."
    for roles in _EXCLUSIVE_FOR_A_COLUMN:
        for first, second in combinations(roles, 2):
            if both := sorted({*given.get(first, ())} & {*given.get(second, ())}):
                one, other = Setting(first), Setting(second)
                yield f"{listed(both)} cannot be in both ", one, " and ", other, ". Keep one."
    if "gap" in given and "time" not in given:
        yield Setting("gap"), " is a length of time, so it needs ", Setting("time"), " as well."
    if given.get("data") == "-" == given.get("test"):
        yield "Standard input is read once, so ", Setting("test"), " must name a file."
    if given.get("max_columns") or given.get("settings"):
        yield from _of_methods(given)


def _of_methods(given: Mapping[str, Any]) -> Iterator[tuple[str | Setting, ...]]:
    from foldwise.study.fixed_settings import by_method  # These two are slow to import.
    from foldwise.study.methods.registry import chosen_methods

    learners = chosen_methods(given.get("methods")).learners
    guests = [name for name, learner in learners.items() if learner.is_guest]
    if guests and given.get("max_columns"):
        reason = (
            f" cannot limit {listed(guests)}: another library's estimator gets every column as it "
            "was given. Leave it out, or put a selector in its pipeline."
        )
        yield Setting("max_columns"), reason
    for name, fixed in by_method(given.get("settings"), learners).items():
        if name not in learners:
            yield (
                Setting("settings"),
                f" names {name!r}, which ",
                Setting("methods"),
                " leaves out.",
            )
        if "monotonic_cst" in fixed and given.get("monotone"):
            yield Setting("settings"), " and ", Setting("monotone"), " both constrain it. Give one."
