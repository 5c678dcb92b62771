"""A message names a setting as data, and each front puts that in its own words."""

import ast
import json
import pickle
import re
from pathlib import Path

import pytest
import typer

import foldwise as fw
from foldwise.cli import app
from foldwise.cli.terminal import as_flags
from foldwise.report.setting_labels import in_plain_words
from foldwise.runtime.messages import (
    Message,
    Setting,
    message_from_json,
    message_of,
    message_to_json,
    worded,
)

SOURCE = Path(fw.__file__).parent
# A flag within a sentence. The app's arguments, which start with theirs, are no sentences.
FLAG_IN_PROSE = re.compile(r"\w[ ,:(]+--[a-z]|^--[a-z-]+ [a-z]+ [a-z]|[Ii]n Python[,.]")


def nodes_outside_cli():
    for path in SOURCE.rglob("*.py"):
        if path.parent.name != "cli":
            yield from ((path, node) for node in ast.walk(ast.parse(path.read_text("utf-8"))))


def test_no_sentence_outside_the_command_line_spells_a_flag():
    nodes = list(nodes_outside_cli())
    docstrings = {node.value for _, node in nodes if isinstance(node, ast.Expr)}
    spelt = [
        f"{path.relative_to(SOURCE)}:{node.lineno}"
        for path, node in nodes
        if isinstance(node, ast.Constant) and node not in docstrings
        if FLAG_IN_PROSE.search(text := str(node.value))
        if not re.search(r"foldwise \w+ |new\.csv", text)  # A whole command, to be pasted.
    ]
    assert not spelt


def test_every_setting_that_a_message_names_has_a_flag():
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for each in command.params for flag in each.opts}
    named = {
        node.args[0].value
        for _, node in nodes_outside_cli()
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Setting"
        if node.args and isinstance(node.args[0], ast.Constant)
    }
    assert len(named) > 20
    assert {as_flags(Setting(name)) for name in named} <= flags


@pytest.mark.parametrize(
    ("setting", "python", "flags"),
    [
        (Setting("decimal", (".", ",")), "decimal='.' or ','", "--decimal . or --decimal ,"),
        (Setting("header", (False,)), "header=False", "--no-header"),
        (Setting("keep_na", (True,)), "keep_na=True", "--keep-na"),
        (Setting("kinds", ("date",), "a b"), "kinds={'a b': 'date'}", "--kind 'a b=date'"),
        (Setting("text", (False,), "a"), "text={'a': False}", "--not-text a"),
        (Setting("groups", column="id"), "groups=", "--group id"),
    ],
)
def test_each_front_has_its_own_words(setting, python, flags):
    error = pickle.loads(pickle.dumps(ValueError(Message("Sheet '--a': use ", setting, "."))))
    message = message_from_json(json.loads(json.dumps(message_to_json(message_of(error)))))
    assert message == f"Sheet '--a': use {python}."
    assert worded(message, as_flags) == f"Sheet '--a': use {flags}."
    assert re.fullmatch(
        r"Sheet '--a': use the setting “[\w ?]+”\.", worded(message, in_plain_words)
    )


def test_a_warning_gives_plain_text_to_tools_that_send_it_on(tmp_path):
    (path := tmp_path / "a.csv").write_text("sex,y\nm,a\nNA,b\nfemale,a\n")
    with pytest.warns(fw.DataWarning, match="keep_na=True") as caught:
        fw.read_table(path)
    assert type(str(caught[0].message)) is str  # pytest-xdist and YAML refuse a subclass.


def test_one_fault_is_told_in_the_words_of_whoever_met_it(foldwise, tmp_path):
    (path := tmp_path / "a.csv").write_text("day,y\n01/02/2024,a\n03/04/2024,b\n")
    assert "--date-format dmy or --date-format mdy." in foldwise("inspect", path).err
    with pytest.raises(ValueError, match="date_format='dmy' or 'mdy'"):
        fw.read_table(path)
