"""Keeping warnings about a wide table short enough to be read."""

from collections import defaultdict
from collections.abc import Iterable

from foldwise.runtime.messages import Finding, counted, listed

_MOST_OF_A_KIND = 5


def capped(findings: Iterable[Finding]) -> list[Finding]:
    """Keep the first few findings of each kind, and gather the other columns into one more."""
    by_kind: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_kind[finding.kind].append(finding)
    kept = []
    for kind, alike in by_kind.items():
        rest = [finding.column for finding in alike[_MOST_OF_A_KIND:]]
        if len(rest) < 2 or None in rest:
            kept += alike
        else:
            message = f"Likewise for {counted(len(rest), 'more column')}: {listed(rest, 20)}."
            kept += [*alike[:_MOST_OF_A_KIND], Finding(kind, None, message)]
    return kept
