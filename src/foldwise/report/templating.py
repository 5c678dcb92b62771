"""Sections of blocks as one HTML file that needs no network, and reads whole without scripts."""

import base64
import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from foldwise.report.blocks import Block, Paragraph, Picture
from foldwise.report.setting_labels import in_plain_words
from foldwise.report.svg import inline_svg
from foldwise.runtime.forks import forked_map
from foldwise.runtime.messages import Message, worded
from foldwise.runtime.terminal_text import printable


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. `name` is its id in the page."""

    name: str
    heading: str
    blocks: Sequence[Block]


def page_of(
    maker: str,
    title: str,
    facts: Sequence[str],
    sections: Sequence[Section],
    script: str = "",
    n_jobs: int = 1,
) -> str:
    """`script` names a file among the templates. The page's policy lets no other script run."""
    environment = _environment()
    code = environment.get_template(script).render() if script else ""
    return environment.get_template("page.html").render(
        maker=maker,
        title=title,
        facts=list(filter(None, facts)),
        sections=_with_pictures_drawn(sections, n_jobs),
        script=Markup(code),
        script_hash=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
    )


def compile_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


def attempted(name: str, part: Callable[..., Iterable[Block]], *arguments: Any) -> Iterator[Block]:
    """The blocks of `part`, or the reason why there is no `name`."""
    try:
        yield from part(*arguments)
    except Exception as error:  # No picture is worth losing a finished study for.
        yield _absence(name, error)


def _absence(name: str, error: Exception) -> Paragraph:
    logging.getLogger(__name__).debug("The report has no %s.", name, exc_info=True)
    cause = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
    return Paragraph(Message(f"No {name}. ", cause), "absent")


def _with_pictures_drawn(sections: Sequence[Section], n_jobs: int) -> list[Section]:
    pictures = [b for section in sections for b in section.blocks if isinstance(b, Picture)]
    drawings = iter(forked_map(_drawing, pictures, n_jobs))

    def drawn(block: Block) -> Block:
        if not isinstance(block, Picture):
            return block
        drawing = next(drawings)
        return drawing if isinstance(drawing, Paragraph) else replace(block, svg=drawing)

    return [replace(section, blocks=[*map(drawn, section.blocks)]) for section in sections]


def _drawing(picture: Picture) -> Markup | Paragraph:
    try:
        return inline_svg(picture.draw, picture.size, picture.title)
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
