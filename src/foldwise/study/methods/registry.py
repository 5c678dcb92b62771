"""Our methods by name, and the choice among them that a user makes."""

from collections.abc import Sequence
from importlib import import_module
from itertools import count
from typing import Any, NamedTuple

from foldwise.runtime.messages import suggestion
from foldwise.study.methods import BASELINE, BLEND, NAMES
from foldwise.study.methods.custom import Method, custom_learner, default_name
from foldwise.study.methods.learner import Learner

LEARNERS: dict[str, Learner] = {
    name: import_module(f"{__package__}.{name.replace('-', '_')}").LEARNER for name in NAMES
}


class ChosenMethods(NamedTuple):
    """The learners of a study by name, simplest first, and whether a blend of them competes.

    `named` are those that the user asked for one by one.
    """

    learners: dict[str, Learner]
    blend: bool
    named: set[str]


def method_name(name: object, known: Sequence[str] = NAMES) -> str:
    spelling = str(name).strip().lower().replace("_", "-")
    if spelling not in known:
        raise ValueError(f"There is no method {str(name)!r}. {suggestion(name, known)}")
    return spelling


def chosen_methods(methods: Any, is_thread_safe: bool = False) -> ChosenMethods:
    """The baseline always takes part. A blend named with fewer than two others draws on all."""
    everything = [*NAMES, BLEND]
    if isinstance(methods, str):
        methods = methods.split(",")
    elif methods is None:
        methods = [BLEND]
    elif hasattr(methods, "fit") or isinstance(methods, Method):
        methods = [methods]
    asked = [each for each in methods if not (isinstance(each, str) and not each)]
    if not asked:
        raise ValueError(f"No method is named. {suggestion('', everything)}")
    chosen = {method_name(each, everything) for each in asked if isinstance(each, str)}
    custom = [m if isinstance(m, Method) else Method(m) for m in asked if not isinstance(m, str)]
    named = set(chosen)
    if BLEND in chosen and len(chosen - {BLEND, BASELINE}) + len(custom) < 2:
        chosen = set(everything)
    learners = {name: LEARNERS[name] for name in NAMES if name in chosen or name == BASELINE}
    reserved = {BLEND, *(method.name for method in custom)}
    for method in custom:
        name = method.name
        if name is None:
            stem = default_name(method.estimator)
            numbered = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
            name = next(each for each in numbered if each not in {*learners, *reserved})
        elif name in learners or name == BLEND:
            raise ValueError(f"Two methods are called {name!r}. Give yours another name.")
        learners[name] = custom_learner(method, name, is_thread_safe)
        named.add(name)
    return ChosenMethods(learners, BLEND in chosen, named)
