"""A near-perfect score that rests on a few columns, as when the label is computed from them.

Near-perfect is judged by the mistakes of the commonest-class rule that are left, whatever the
study's metric: an ROC AUC of 0.99 is common, and so is an accuracy of 99% with a rare class.
"""

import numpy as np

from foldwise.data.screening.leaks import shares_removed_alone
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import Finding, Message, Setting, listed
from foldwise.runtime.threads import checkpoint
from foldwise.study.results.outcome import Outcome

_MOST_COLUMNS, _MOST_COLUMNS_IF_UNSURE = 8, 5
_SAMPLE_ROWS = 250  # Of the commonest class, and as many of the others.
_FEWEST_MISTAKES, _AMPLE_MISTAKES = 20, 300  # By the commonest-class rule.
# Shares of that rule's mistakes.
_NEAR_PERFECT, _BEYOND_MEASUREMENT = 0.05, 0.02  # Left by the study.
_NEEDED, _LOST = 0.05, 0.2  # Added by shuffling one block of columns, and left after all.
_TELLING, _ENOUGH_ALONE = 0.35, 0.85  # Removed by one column.


def defining_columns(outcome: Outcome) -> list[Finding]:
    """A finding that names the few columns behind a near-perfect score, if there are such."""
    problem, held_out = outcome.problem, outcome.held_out[0]
    n_baseline = _baseline_mistakes(held_out.truth)
    n_mistakes = np.count_nonzero(held_out.predicted != held_out.truth)
    if held_out.probabilities is not None:  # Costs or a threshold make mistakes on purpose.
        likeliest = held_out.probabilities.argmax(axis=1)
        n_mistakes = min(n_mistakes, np.count_nonzero(likeliest != held_out.truth))
    # Even an exact rule is learnt with a few mistakes at its edge, which count in a small table.
    allowed = min(_NEAR_PERFECT * n_baseline + 4, n_baseline / 10)
    is_explained = any(finding.kind == "leak" for finding in outcome.findings)
    if n_baseline < _FEWEST_MISTAKES or n_mistakes > allowed or is_explained:
        return []

    # Honest measurements get this far too, but then one nearly suffices, or others also tell.
    telling: set[int] = set()
    most = _MOST_COLUMNS
    if n_baseline < _AMPLE_MISTAKES or n_mistakes > _BEYOND_MEASUREMENT * n_baseline:
        alone = shares_removed_alone(problem.table, problem.labels)
        telling = set(np.flatnonzero(alone >= _TELLING).tolist())
        most = _MOST_COLUMNS_IF_UNSURE
        if alone.max() >= _ENOUGH_ALONE or len(telling) > most:
            return []
    needed = _needed_columns(outcome, most)
    columns = [problem.table.schema.columns[at] for at in needed]
    if not needed or telling - set(needed) or any(column.is_text for column in columns):
        return []
    names = [column.name for column in columns]
    column = names[0] if len(names) == 1 else None
    message = Message(
        f"The score is nearly perfect, and rests on {listed(names, _MOST_COLUMNS)} alone, as if "
        "the label were computed from there. Is all of that known before the label is? If not, "
        "leave out what comes later with ",
        Setting("drop", column=column),
        ".",
    )
    return [Finding("too_good", column, message)]


def _needed_columns(outcome: Outcome, most: int) -> list[int]:
    """The few columns with which the model stays right while all others are shuffled; or none.

    Blocks of columns are shuffled for good, and halved where that hurts. So a wide table takes few
    predictions, and columns that tell only together are found.
    """
    codes, random = outcome.problem.labels.codes, np.random.default_rng(outcome.seed)
    is_commonest = codes == np.bincount(codes).argmax()
    sides = [np.flatnonzero(side) for side in (is_commonest, ~is_commonest)]
    rows = np.concatenate([random.permutation(side)[:_SAMPLE_ROWS] for side in sides])
    order, n_baseline = random.permutation(len(rows)), _baseline_mistakes(codes[rows])

    def share_left(shuffled: list[int]) -> float:
        checkpoint()
        table = outcome.problem.table_of(rows, [(np.array(shuffled, np.int64), order)])
        probabilities = outcome.predictor.apply(table)[1]
        return np.count_nonzero(probabilities.argmax(axis=1) != codes[rows]) / n_baseline

    needed: list[int] = []
    spared: list[int] = []
    blocks, left = [list(range(len(outcome.problem.table.schema)))], share_left([])
    while blocks:
        block = blocks.pop()
        if (without := share_left(spared + block)) < left + _NEEDED:
            spared, left = spared + block, without
        elif len(block) > 1:
            blocks += [block[len(block) // 2 :], block[: len(block) // 2]]
        else:
            needed += block
        if left > _LOST or len(needed) > most:
            return []
    return needed


def _baseline_mistakes(codes: Ints) -> int:
    return len(codes) - int(np.bincount(codes).max())
