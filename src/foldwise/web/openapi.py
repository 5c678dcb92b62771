"""The OpenAPI 3.1 description of one model's service."""

from typing import Any

from foldwise.runtime.version import VERSION
from foldwise.web.endpoint import Endpoint
from foldwise.web.inputs import Input

_TEXT = {"type": "string"}


def description(endpoint: Endpoint, title: str, has_token: bool) -> dict[str, Any]:
    refusals = {
        "400": "The body is not JSON.",
        **({"401": "The token is absent or wrong."} if has_token else {}),
        "413": "The body is too large.",
        "422": "A row cannot be read.",
    }
    predict = {
        "operationId": "predict",
        "summary": "Give each row its class and probabilities, in the same order.",
        "requestBody": {"required": True, **_content("Request")},
        "responses": {
            "200": {"description": "The predictions.", **_content("Answer")},
            **{code: {"description": why, **_content("Error")} for code, why in refusals.items()},
        },
    }
    health = {
        "operationId": "health",
        "summary": "Say that the model is loaded and warm.",
        "security": [],
        "responses": {"200": {"description": "It is ready.", **_content("Health")}},
    }
    document: dict[str, Any] = {
        "openapi": "3.1.0",
        "info": {"title": title, "version": VERSION},
        "servers": [{"url": "."}],  # Beside this document, under whatever prefix.
        "paths": {"/predict": {"post": predict}, "/health": {"get": health}},
        "components": {"schemas": _schemas(endpoint)},
    }
    if has_token:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return document


def _schemas(endpoint: Endpoint) -> dict[str, Any]:
    rows = _list_of(_named("Row")) | {"maxItems": endpoint.most_rows}
    reasons = {"type": "integer", "minimum": 0, "default": 0, "description": "Most for each row."}
    share = {"type": "number", "minimum": 0, "maximum": 1}
    column = {"type": ["string", "null"]}
    row = {"type": ["integer", "null"], "description": "Counted from 1."}
    example = {each.name: each.typical for each in endpoint.inputs}
    return {
        "Row": _object({each.name: _cell(each) for each in endpoint.inputs})
        | {"examples": [example]},
        "Request": _object({"rows": rows, "reasons": reasons})
        | {"required": ["rows"], "additionalProperties": False},
        "Prediction": _object(
            {
                "prediction": {"enum": endpoint.labels},
                "probabilities": _object(dict.fromkeys(endpoint.names, share)),
                "reasons": _list_of(_TEXT),
                **({"points": {"type": "integer"}} if endpoint.card else {}),
            }
        ),
        "Warning": _object({"kind": _TEXT, "column": column, "message": _TEXT}),
        "Answer": _object(
            {"predictions": _list_of(_named("Prediction")), "warnings": _list_of(_named("Warning"))}
        ),
        "Error": _object({"detail": _TEXT, "row": row, "column": column})
        | {"required": ["detail"]},
        "Health": _object({"status": {"const": "ok"}}),
    }


def _cell(each: Input) -> dict[str, Any]:
    if each.kind == "category":
        return {
            "anyOf": [{"enum": [*each.levels, None]}, _TEXT],
            "description": "A value unseen in training counts as missing, with a warning.",
        }
    schema: dict[str, Any] = {"type": ["number" if each.kind == "number" else "string", "null"]}
    if each.kind == "notation":
        schema["type"].insert(1, "number")
    if each.kind == "date":
        schema["format"] = "date"
    if each.span:
        schema["description"] = f"In training, within {each.span}."
    return schema


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list_of(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _named(name: str) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(name: str) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": _named(name)}}}
