"""URLs, and keeping their passwords out of all that is shown or stored."""

import re
from urllib.parse import quote, unquote

_SCHEME = re.compile(r"\s*[A-Za-z][\w+:]+://")
_PARAMETER = re.compile(r"(?s)(?<=[?&])([\w%]+)=(.*?)(?:&(?=[\w%]+=)|\Z)")
# A password as typed may hold @, / and ?. So it runs from a colon that opens no port to the last
# @ ahead of the parameters.
_PARAMETERS = r"/[^?@]*\?\w+="
_LOGIN = re.compile(
    rf"(?s)([^:/\[]*):(?!\d+(?:,[^/@]*)?{_PARAMETERS})([^@]*(?:@(?:(?!{_PARAMETERS})[^@])*)*)@"
)

_as_typed: dict[str, str] = {}


def is_url(source: object) -> bool:
    return isinstance(source, str) and _SCHEME.match(source) is not None


def without_password(text: str) -> str:
    return _split(text)[0] if is_url(text) else text


def hold_back_passwords(arguments: list[str]) -> list[str]:
    """A command's arguments without their passwords, which only `with_password` gives back."""
    _as_typed.clear()
    shown = []
    for argument in arguments:
        value = re.sub(r"^--[\w-]+=", "", argument)
        if (bare := without_password(value)) != value:
            _as_typed[bare] = value
        shown.append(argument.removesuffix(value) + bare)
    return shown


def with_password(url: str) -> str:
    """The URL to connect by. Passwords become parameters, encoded where they were not."""
    bare, secrets = _split(_as_typed.get(url, url))
    for name, secret in secrets.items():
        encoded = quote(re.sub("%(?![0-9A-Fa-f]{2})|%(?=00)", "%25", secret), safe="%")
        bare += f"{'&' if '?' in bare else '?'}{name}={encoded}"
    return bare


def _split(url: str) -> tuple[str, dict[str, str]]:
    """A URL without its secrets, and those by the name of their parameter."""
    scheme, _, rest = url.strip().partition("://")
    secrets = {}
    for found in _PARAMETER.finditer(rest):
        if (name := unquote(found[1]).lower()).endswith(("password", "secret")):
            secrets[name], rest = found[2], rest.replace(found[0], "", 1)
    if login := _LOGIN.match(rest):
        secrets, rest = {"password": login[2]} | secrets, f"{login[1]}@{rest[login.end() :]}"
    return f"{scheme}://{rest.rstrip('?&')}", secrets
