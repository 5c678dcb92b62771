"""Two fronts over HTTP: a service for one model, and a local app for whole studies. Private."""

from importlib.util import find_spec


def require_extra(command: str) -> None:
    if not all(map(find_spec, ("starlette", "uvicorn", "httptools", "python_multipart"))):
        raise ImportError(
            f"`foldwise {command}` needs the web extra. In the Foldwise folder, run: "
            'pip install ".[web]"'
        )
