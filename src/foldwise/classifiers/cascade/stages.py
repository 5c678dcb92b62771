"""A cascade's stages: what is kept of them, how they score, and what users are told."""

from collections.abc import Callable

import numpy as np

from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import require, stored


@stored("Stage")
class Stage:
    """One stage of a cascade. Its rates are among the examples that reached it.

    Attributes
    ----------
    size : int
        Its rounds of boosting.
    threshold : float
        An example passes if the votes of this and all earlier stages add up to more than this.
    recall : float
        The share of held-out positives that passed.
    false_alarm_rate : float
        The share of training negatives that passed.
    """

    size: int
    threshold: float
    recall: float
    false_alarm_rate: float


def stage_ends(stages: tuple[Stage, ...]) -> Ints:
    return np.cumsum([stage.size for stage in stages], dtype=np.int64)


def check_stages(stages: tuple[Stage, ...], n_rounds: int) -> None:
    sizes = [stage.size for stage in stages]
    require(stages and min(sizes) > 0 and sum(sizes) == n_rounds, "the stages miscount the rounds")
    require(all(abs(stage.threshold) < 1e30 for stage in stages), "a threshold is out of range")


def cascade_margins(
    stages: tuple[Stage, ...], n_examples: int, votes: Callable[[Ints, slice], Floats]
) -> Floats:
    """Run the cascade, where `votes(examples, rounds)` sums some rounds' votes on some examples.

    An example that passes every stage gets a margin in (0, 1]. Any other loses 1 for each stage
    that it never reached, and up to 1 for how far it fell short in the stage that rejected it.
    """
    margins, scores = np.empty(n_examples), np.zeros(n_examples)
    alive, first = np.arange(n_examples), 0
    for number, stage in enumerate(stages, 1):
        scores += votes(alive, slice(first, first + stage.size))
        lead = scores - stage.threshold
        margins[alive] = lead / (1 + np.abs(lead)) - (len(stages) - number)
        alive, scores, first = alive[lead > 0], scores[lead > 0], first + stage.size
        if not len(alive):
            break
    return margins
