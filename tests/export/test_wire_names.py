"""The names in a model file do not follow the names in the source."""

import dataclasses
import json
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest

import foldwise as fw
from foldwise.export.records import decoded, encoded
from foldwise.runtime.stored import BY_NAME, stored

RELEASES = sorted((Path(__file__).parents[1] / "fixtures").glob("*/records.json"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.parent.name)
def test_every_released_record_and_field_keeps_its_name(release):
    for module in pkgutil.walk_packages(fw.__path__, "foldwise."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    for name, released in json.loads(release.read_text()).items():
        wire = BY_NAME[name]
        if wire.record_type is dict:  # No longer written; the record that held it converts it.
            continue
        assert set(released) <= set(wire.fields.values()) or wire.migrate, name
        for field in dataclasses.fields(wire.record_type):
            has_default = {field.default, field.default_factory} != {dataclasses.MISSING}
            assert wire.fields[field.name] in released or has_default or wire.migrate, field


@pytest.fixture
def renamed():
    def in_seconds(fields):
        if "minutes" in fields:
            fields["time"] = fields.pop("minutes") * 60
        return fields

    @stored("Lap", wire_names={"seconds": "time"}, migrate=in_seconds)
    class Round:
        seconds: int

    yield Round
    del BY_NAME["Lap"]


def test_a_renamed_class_and_field_are_written_as_before(renamed):
    written = encoded(renamed(5), [])
    assert written == {"record": "Lap", "fields": {"time": 5}}
    assert decoded(written, None).seconds == 5


def test_old_fields_are_migrated_and_then_checked(renamed):
    assert decoded({"record": "Lap", "fields": {"minutes": 2}}, None).seconds == 120
    with pytest.raises(ValueError, match="wrong type"):
        decoded({"record": "Lap", "fields": {"minutes": "2"}}, None)


def test_a_repeated_wire_name_is_an_error(renamed):
    def other():
        return type("Other", (), {"__annotations__": {"first": int, "second": int}})

    with pytest.raises(TypeError, match=r"'Lap'.*Round has it"):
        stored("Lap")(other())
    with pytest.raises(TypeError, match="distinct"):
        stored("Other", wire_names={"first": "second"})(other())
