"""The part of the report that lists each text's most telling words."""

from collections.abc import Iterator

import numpy as np

from foldwise.explanation.telling_words import TellingWords
from foldwise.explanation.wording import one_line
from foldwise.report.blocks import Block, Listing
from foldwise.report.diagnostics import Diagnostics
from foldwise.runtime.messages import listed

_MOST_TEXTS, _MOST_CLASSES, _MOST_WORDS = 5, 20, 8


def telling_words(diagnostics: Diagnostics) -> Iterator[Block]:
    predictor, labels = diagnostics.outcome.predictor, diagnostics.outcome.problem.labels
    telling = TellingWords(predictor)
    codes = np.sort(np.argsort(-labels.counts, kind="stable")[:_MOST_CLASSES]).tolist()
    some = f" These are the {len(codes)} commonest classes." * (len(codes) < labels.n_classes)
    for at in np.flatnonzero(predictor.schema.is_text)[:_MOST_TEXTS].tolist():
        found = {code: telling.overall(at, code, _MOST_WORDS) for code in codes}
        if any(found.values()):
            yield Listing(
                ["Class", f"Words in {listed([predictor.schema.names[at]])} that favour it"],
                [
                    [one_line(labels.classes[code], 28), ", ".join(one_line(w, 30) for w in words)]
                    for code, words in found.items()
                ],
                caption=f"Strongest first, by weight and by how often each occurs.{some}",
            )
