"""Conventions that no linter checks."""

import ast

from foldwise.runtime.version import PACKAGE

CLASSES = [
    node
    for path in sorted(PACKAGE.rglob("*.py"))
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    if isinstance(node, ast.ClassDef)
]


def test_every_class_opens_by_saying_what_it_is():
    openings = {node.name: (ast.get_docstring(node) or "`")[0] for node in CLASSES}
    assert [name for name, first in openings.items() if first == "`"] == []
