"""An explanation, and how it prints."""

from dataclasses import asdict, dataclass
from html import escape
from typing import Any

from foldwise.evaluation.display import Tabular, json_number
from foldwise.explanation.wording import one_line
from foldwise.runtime.messages import listed
from foldwise.runtime.terminal_text import aligned

_SHOWN_TERMS = 12
_SHOWN_CLASSES = 4


@dataclass(frozen=True)
class Term:
    """One part of a score: its `source`, such as a column, a test or a neighbour, and its size.

    `error` is the standard error of a size that is sampled, and otherwise 0.
    """

    source: str
    detail: str
    contribution: float
    error: float = 0.0


@dataclass(frozen=True, repr=False)
class MemberExplanation:
    """One method's raw score for the predicted class, and the terms that add up to it.

    Attributes
    ----------
    method : str
    weight : float
        Its weight in a blend, or 1.
    rival : label or None
        If not None, `score` is the predicted class's lead over this one, its closest rival.
        Otherwise it is the predicted class's probability.
    score : float
        Before any calibration.
    basis : str
        What the terms are, in words.
    terms : tuple of Term
        The starting point first, where there is one. A path is in order, and neighbours go
        nearest first; anything else goes largest first.
    """

    method: str
    weight: float
    rival: Any
    score: float
    basis: str
    terms: tuple[Term, ...]

    def __repr__(self) -> str:
        subject = "probability" if self.rival is None else f"lead over {listed([self.rival])}"
        table = _table(self.terms, self.score)
        return f"{self.method}'s raw {subject}, {self.basis}:\n{table}"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Tabular):
    """Why one row got its class. Printing shows the main terms, and `to_dict` all of them.

    `to_frame` lists the members' terms.

    Attributes
    ----------
    prediction : label
    probabilities : dict or None
        The model's probability for each class, where it has any.
    rule : str or None
        How probabilities become an answer, if not by taking the largest.
    members : tuple of MemberExplanation
        One, or one for each member of a blend.
    contributions : tuple of Term
        The starting point, then each column's part in the whole model's log odds of the
        prediction against the mean of the other classes, largest first.
    sampled : tuple of str
        The methods whose contributions are sampled. Empty if all are exact.
    """

    prediction: Any
    probabilities: dict[Any, float] | None
    rule: str | None
    members: tuple[MemberExplanation, ...]
    contributions: tuple[Term, ...]
    sampled: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return plain values fit for JSON. Labels are text."""
        chances = self.probabilities
        return {
            "prediction": str(self.prediction),
            "probabilities": chances and {str(name): p for name, p in chances.items()},
            "rule": self.rule,
            "contributions": _plain(self.contributions),
            "sampled": list(self.sampled),
            "members": [
                vars(member)
                | {
                    "rival": None if member.rival is None else str(member.rival),
                    "score": json_number(member.score),
                    "terms": _plain(member.terms),
                }
                for member in self.members
            ],
        }

    def __repr__(self) -> str:
        members = [repr(member) for member in self.members]
        if len(members) > 1:
            total = sum(member.weight for member in self.members) or 1.0
            members = [
                f"Member {number} of {len(members)}, {member.weight / total:.0%} of the blend. "
                f"{member!r}"
                for number, member in enumerate(self.members, 1)
            ]
        table = _table(self.contributions, sum(term.contribution for term in self.contributions))
        overall = f"What each column adds to the log odds of {listed([self.prediction])}:\n{table}"
        if self.sampled:
            overall += f"\nThese are sampled for {', '.join(self.sampled)}; ± is a standard error."
        return "\n\n".join([self._caption(), overall, *members])

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(repr(self))}</pre>'

    def _caption(self) -> str:
        sentences = [f"The prediction is {listed([self.prediction])}."]
        if self.probabilities:
            likeliest = sorted(self.probabilities.items(), key=lambda item: -item[1])
            chances = [f"{listed([name])} {p:.3f}" for name, p in likeliest[:_SHOWN_CLASSES]]
            more = ", …" if len(likeliest) > _SHOWN_CLASSES else ""
            sentences.append(f"Probabilities: {', '.join(chances)}{more}.")
        return " ".join(filter(None, [*sentences, self.rule]))

    def _columns(self) -> dict[str, Any]:
        rows = [
            (number, member.method, term.source, term.detail, term.contribution)
            for number, member in enumerate(self.members)
            for term in member.terms
        ]
        names = ("member", "method", "source", "detail", "contribution")
        return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _table(terms: tuple[Term, ...], total: float) -> str:
    shown, rest = terms[:_SHOWN_TERMS], terms[_SHOWN_TERMS:]
    if len(rest) > 1:
        rest = (Term(f"{len(rest):,} more", "", sum(term.contribution for term in rest)),)
    rows = [
        [_signed(term.contribution), one_line(term.source, 44), one_line(term.detail, 120)]
        for term in (*shown, *rest)
    ]
    lines = [["adds", "source", "detail"], *rows, [_signed(total), "in all", ""]]
    if any(term.error for term in terms):
        errors = [f"{term.error:.4f}" if term.error else "" for term in (*shown, *rest)]
        for line, error in zip(lines, ["±", *errors, ""], strict=True):
            line.insert(1, error)
    return aligned(lines[0], lines[1:])


def _plain(terms: tuple[Term, ...]) -> list[dict[str, Any]]:
    return [
        asdict(term)
        | {name: json_number(getattr(term, name)) for name in ("contribution", "error")}
        for term in terms
    ]


def _signed(value: float) -> str:
    return f"{value + 0.0:+.4f}" if abs(value) < 1e7 else f"{value:+.3g}"
