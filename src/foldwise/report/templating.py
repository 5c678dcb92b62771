"""Sections of blocks as one HTML file that needs no network, and reads whole without scripts."""

import base64
import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from foldwise.report.blocks import Block, Paragraph, Picture
from foldwise.report.setting_labels import in_plain_words
from foldwise.report.svg import inline_svg
from foldwise.runtime.forks import forked_map
from foldwise.runtime.messages import Message, message_of, worded
from foldwise.runtime.terminal_text import printable

Parts = Mapping[str, Iterable[Block]]
"""Blocks that are made as they are read, each run under what to call it if that fails."""


def page_of(
    maker: str,
    title: str,
    facts: Sequence[str],
    sections: Iterable[tuple[str, str, Parts]],
    script: str = "",
    n_jobs: int = 1,
) -> str:
    """Each section has an id, a heading and its parts. One that is empty is left out.

    `script` names a file among the templates. The page's policy lets no other script run.
    """
    made = [(name, heading, [*attempted(parts)]) for name, heading, parts in sections]
    pictures = [block for *_, blocks in made for block in blocks if isinstance(block, Picture)]
    drawings = iter(forked_map(_drawn, pictures, n_jobs))
    code = _environment().get_template(script).render() if script else ""
    page = _environment().get_template("page.html")
    return page.render(
        maker=maker,
        title=title,
        facts=list(filter(None, facts)),
        sections=[
            (name, heading, [next(drawings) if isinstance(b, Picture) else b for b in blocks])
            for name, heading, blocks in made
            if blocks
        ],
        script=Markup(code),
        script_hash=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
    )


def compile_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


def attempted(parts: Parts) -> Iterator[Block]:
    """The blocks of each part, or the reason why it is missing."""
    for name, blocks in parts.items():
        try:
            yield from blocks
        except Exception as error:  # No picture is worth losing a finished study for.
            yield _absence(name, error)


def _absence(name: str, error: Exception) -> Paragraph:
    logging.getLogger(__name__).debug("The report has no %s.", name, exc_info=True)
    cause = (
        message_of(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
    )
    return Paragraph(Message(f"No {name}. ", cause), "absent")


def _drawn(picture: Picture) -> Block:
    """Without `draw`, since the result may come from another process."""
    try:
        assert picture.draw is not None
        return replace(
            picture, draw=None, svg=inline_svg(picture.draw, picture.size, picture.title)
        )
    except Exception as error:
        return _absence(f"picture {picture.title!r}", error)


def file_name(quoted_path: str | None) -> str:
    return PurePath((quoted_path or "").strip("'\"")).name


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("foldwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment


def _shown(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(worded(value, in_plain_words)) if is_text else value
