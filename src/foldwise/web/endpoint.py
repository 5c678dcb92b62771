"""From the JSON of a prediction request to the JSON of its answer."""

import asyncio
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from anyio import CancelScope, CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from foldwise.data.findings import capped
from foldwise.data.table import Table
from foldwise.explanation.contributions import Explainer
from foldwise.explanation.reasons import reasons_for
from foldwise.model.caution import cautions
from foldwise.model.points import card_of
from foldwise.model.predictor import Predictor
from foldwise.monitoring.drift import drift_of_call
from foldwise.runtime.messages import Finding, counted, listed, message_of
from foldwise.runtime.threads import checkpoint, stop_when
from foldwise.web.inputs import inputs_of
from foldwise.web.pages import RowError, as_json

_MOST_VALUES = 5_000_000  # Cells in and probabilities out, in one request.
_FEW_ROWS = 16
_FEW_BYTES = 100_000
_MOST_AT_ONCE = 4  # In each queue.
_SIZE_RATIO = 4  # Of the largest request in a queue to the smallest.
_SHAPE = 'Send JSON such as {"rows": [{"column": "value"}], "reasons": 0}.'


class Endpoint:
    """Answers prediction requests for one model, as `Model.predict` and `reasons` would."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.inputs = predictor, inputs_of(predictor)
        classes, self.card = predictor.classes, card_of(predictor)
        self.names = [str(label) for label in classes]
        self.labels = classes.tolist() if classes.dtype.kind in "biuf" else self.names
        self.most_rows = _MOST_VALUES // (len(self.inputs) + len(classes))
        self._queues: dict[tuple[bool, int], CapacityLimiter] = defaultdict(
            lambda: CapacityLimiter(_MOST_AT_ONCE)
        )

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.predictor)

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that no caller waits for one."""
        row = {each.name: "a b" if each.kind == "text" else each.typical for each in self.inputs}
        for rows in ([row], [row, dict.fromkeys(row)] * 128):
            self.answer(rows, 0)
        with suppress(RowError):  # A model that cannot give reasons says so when asked.
            self.answer([row], len(row))

    async def respond(self, request: Request) -> Response:
        body = await request.body()
        rows, n_reasons = self._parsed(body)
        if len(rows) <= _FEW_ROWS and len(body) <= _FEW_BYTES and not n_reasons:
            return as_json(self.answer(rows, 0))  # Quicker than handing it to a thread.
        # A request waits only behind others of like cost, so large ones cannot starve a small one.
        queue = self._queues[n_reasons > 0, int(math.log(len(body), _SIZE_RATIO))]
        return await _while_connected(request, lambda: as_json(self.answer(rows, n_reasons)), queue)

    def answer(self, rows: list[dict[str, Any]], n_reasons: int) -> dict[str, Any]:
        if not rows:
            return {"predictions": [], "warnings": []}
        checkpoint()
        predictor, findings = self.predictor, self._absent_keys(rows)
        try:
            table = predictor.rows(rows, findings)
            codes, probabilities = predictor.apply(table)
            reasons: list[list[str]] = [[]] * len(rows)
            if n_reasons:
                reasons = reasons_for(self._explainer, table, codes, n_reasons)
        except (ValueError, TypeError, OverflowError) as error:
            raise self._located(message_of(error)) from None
        checkpoint()
        findings += [*cautions(predictor), *_empty_rows(table), *drift_of_call(predictor, table)]
        predictions = [
            {
                "prediction": self.labels[code],
                "probabilities": dict(zip(self.names, shares, strict=True)),
                "reasons": why,
            }
            for code, shares, why in zip(
                codes.tolist(), probabilities.tolist(), reasons, strict=True
            )
        ]
        if self.card:
            for each, points in zip(predictions, self.card.total(probabilities), strict=True):
                each["points"] = int(points)
        return {"predictions": predictions, "warnings": list(map(asdict, findings))}

    def _parsed(self, body: bytes) -> tuple[list[dict[str, Any]], int]:
        try:
            content = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"The body is not JSON ({error}). {_SHAPE}") from None
        if not isinstance(content, dict) or not isinstance(content.get("rows"), list):
            raise RowError(f"The body has no list named 'rows'. {_SHAPE}")
        if unknown := sorted(content.keys() - {"rows", "reasons"}):
            raise RowError(f"The body has the unknown key {listed(unknown)}. {_SHAPE}")
        rows, n_reasons = content["rows"], content.get("reasons", 0)
        if type(n_reasons) is not int or n_reasons < 0:
            raise RowError("'reasons' must be a whole number from 0, such as 3.")
        if len(rows) > self.most_rows:
            raise HTTPException(
                413, f"The limit is {self.most_rows:,} rows. Send them in several requests."
            )
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict):
                raise RowError(f"Row {number:,} is not an object. {_SHAPE}", number)
        return rows, min(n_reasons, len(self.inputs))

    def _absent_keys(self, rows: list[dict[str, Any]]) -> list[Finding]:
        """A key that only some rows lack is read as missing, which would hide a misspelling."""
        findings = []
        for name in self.predictor.schema.names if len(rows) > 1 else ():
            lacking = [number for number, row in enumerate(rows, 1) if name not in row]
            if 0 < len(lacking) < len(rows):
                message = (
                    f"Column {name!r} is absent from {counted(len(lacking), 'row')}, first row "
                    f"{lacking[0]:,}, and counts as missing there. Send null if that is meant."
                )
                findings.append(Finding("absent_key", name, message))
        return capped(findings)

    def _located(self, message: str) -> RowError:
        """The library's messages name the column before any cell, and the row after it."""
        places = {name: message.find(f"olumn {name!r}") for name in self.predictor.schema.names}
        column = min((n for n in places if places[n] >= 0), key=places.__getitem__, default=None)
        numbers = re.findall(r" in row (\d+(?:,\d{3})*)", message)
        row = int(numbers[-1].replace(",", "")) if numbers else None if column is None else 1
        return RowError(message, row, column)


def _empty_rows(table: Table) -> list[Finding]:
    empty = np.flatnonzero(np.isnan(table.values).all(axis=1))
    if not len(empty):
        return []
    rows = f"{counted(len(empty), 'row')}, first row {empty[0] + 1:,}"
    message = (
        f"The model knows no value in {rows if len(table) > 1 else 'this row'}, so its answer "
        "says nothing of the case. Give some values."
    )
    return [Finding("empty_row", None, message)]


async def _while_connected(
    request: Request, work: Callable[[], Response], queue: CapacityLimiter
) -> Response:
    """Work on a thread. If the caller hangs up, leave the queue, or stop at the next checkpoint."""
    waiting = CancelScope()

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        waiting.cancel()

    watcher = asyncio.create_task(watch())
    try:
        with waiting, stop_when(watcher.done):
            return await to_thread.run_sync(work, limiter=queue)
    finally:
        watcher.cancel()
    raise ClientDisconnect
