"""The roles that a user gives to a file's columns."""

from collections.abc import Sequence
from typing import NamedTuple

from foldwise.io.options import ReadOptions, Source
from foldwise.runtime.messages import listed
from foldwise.schema.dataset import Dataset, read_dataset
from foldwise.schema.sampling import Sampling


class ColumnFlags(NamedTuple):
    """The columns of a file that have a role, each by name or by position, and the gap."""

    group: str | None = None
    time: str | None = None
    weight: str | None = None
    drop: Sequence[str] = ()
    use: Sequence[str] = ()
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()
    text: Sequence[str] = ()
    not_text: Sequence[str] = ()
    guesses_text: bool = True
    by: Sequence[str] = ()
    fold_column: str | None = None
    gap: str | None = None

    def read(
        self,
        source: Source,
        target: str | None,
        options: ReadOptions,
        sampling: Sampling | None = None,
    ) -> Dataset:
        """The labelled rows of a file, with the columns that these roles need."""
        roles = [each for each in (self.time, self.weight, self.fold_column) if each is not None]
        by = [each for each in self.by if each != self.group]
        needed = [*self.use, *self.text, *roles, *by]
        return read_dataset(
            source,
            target,
            options,
            drop=self.drop,
            group=self.group,
            needed=needed,
            sampling=sampling,
        )

    def text_choice(self, dataset: Dataset) -> dict[str, bool]:
        """Whether each column that `text` or `not_text` names is text."""
        text, not_text = ({*map(dataset.column, each)} for each in (self.text, self.not_text))
        if not self.guesses_text:
            not_text = {*dataset.features.columns} - text
        if both := text & not_text:
            raise ValueError(
                f"{listed(sorted(both))} cannot be text and not text. Keep one of the two."
            )
        return dict.fromkeys(text, True) | dict.fromkeys(not_text, False)
