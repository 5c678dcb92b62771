"""The buttons for a message: one for each choice that would mend what it reports."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote

from foldwise.report.setting_labels import label_of
from foldwise.runtime.messages import Setting, parts_of, shortened
from foldwise.web.app.preview import encoding_previews, remembered
from foldwise.web.app.reading import CONTROLS, read_options
from foldwise.web.app.setup import KINDS, ROLES

_OF_A_COLUMN = {"drop": "Leave out “{}”", "use": "Use “{}”", "text": "Use the words of “{}”"}


class Remedy(NamedTuple):
    """A button that gives a `control` this `value`, or with none takes the user to it."""

    label: str
    control: str
    value: str | None = None


def remedies(message: str, form: Mapping[str, str], source: object = None) -> list[Remedy]:
    """`source` is the file that the message is about, from which encodings are previewed."""
    settings = (part for part in parts_of(message) if isinstance(part, Setting))
    return [remedy for setting in settings for remedy in _remedies(setting, form, source)]


def _remedies(setting: Setting, form: Mapping[str, str], source: object) -> Iterator[Remedy]:
    name, column, label = setting.name, setting.column, label_of(setting.name)
    control = {named: role for role, named in ROLES.items()}.get(name, name.replace("_", "-"))
    if column is not None:
        shown, treatment = shortened(column, 30), f"column:{quote(column)}"
        if control in ROLES:
            yield Remedy(f"{label}: “{shown}”", control, quote(column))
        elif name == "kinds":
            for kind in setting.choices:
                yield Remedy(f"Treat “{shown}” as a {KINDS[kind].lower()}", treatment, kind)
        elif name in _OF_A_COLUMN and False not in setting.choices:
            yield Remedy(_OF_A_COLUMN[name].format(shown), treatment, name)
    elif name == "encoding" and source:
        for encoding, cells in remembered(
            encoding_previews, str(source), read_options(form)
        ).items():
            yield Remedy(f"It should read “{cells}” ({encoding})", control, encoding)
    elif control in CONTROLS and setting.choices:
        for choice in setting.choices:
            value = ("yes" if choice else "no") if isinstance(choice, bool) else choice
            words = f"{label}: {(CONTROLS[control].choices or {}).get(value, value)}"
            earlier = form.get(control) if control == "missing" else None
            yield Remedy(words, control, f"{earlier}; {value}" if earlier else value)
    else:
        yield Remedy(f"Go to “{label}”", control)
