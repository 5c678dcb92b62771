"""Our methods by name, and the choice among them that a user makes."""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from foldwise.runtime.messages import suggestion
from foldwise.study.methods import BASELINE, BLEND, NAMES
from foldwise.study.methods.learner import Learner

LEARNERS: dict[str, Learner] = {
    name: import_module(f"{__package__}.{name.replace('-', '_')}").LEARNER for name in NAMES
}


class ChosenMethods(NamedTuple):
    """The learners of a study by name, simplest first, and whether a blend of them competes."""

    learners: dict[str, Learner]
    blend: bool


def method_name(name: object, known: Sequence[str] = NAMES) -> str:
    spelling = str(name).strip().lower().replace("_", "-")
    if spelling not in known:
        raise ValueError(f"There is no method {str(name)!r}. {suggestion(name, known)}")
    return spelling


def chosen_methods(names: Sequence[str] | str | None) -> ChosenMethods:
    """The baseline always takes part. A blend named with fewer than two others draws on all."""
    everything = [*NAMES, BLEND]
    asked = names.split(",") if isinstance(names, str) else everything if names is None else names
    chosen = {method_name(name, everything) for name in asked if name != ""}
    if not chosen:
        raise ValueError(f"No method is named. {suggestion('', everything)}")
    if BLEND in chosen and len(chosen - {BLEND, BASELINE}) < 2:
        chosen = set(everything)
    learners = {name: LEARNERS[name] for name in NAMES if name in chosen or name == BASELINE}
    return ChosenMethods(learners, BLEND in chosen)
