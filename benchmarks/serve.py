"""`foldwise serve` beside FastAPI around a scikit-learn pipeline with LightGBM.

    python benchmarks/serve.py [--short]

Both boost 100 trees of 31 leaves on the adult table, run as one Uvicorn process on loopback, and
get one row a request over connections that stay open. Every answer is checked.
"""

import asyncio
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import psutil

from datasets import frame
from harness import print_table

N_CLIENTS, N_ROWS, N_TREES, N_LEAVES = 16, 500, 100, 31


def prepare(folder, n_training):
    """Save both models. Return some rows, and each model's probabilities for them."""
    from lightgbm import LGBMClassifier
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    import foldwise

    X, y = frame("adult")
    rows = json.loads(X[-N_ROWS:].to_json(orient="records"))
    X, y = X[:n_training], y[:n_training]
    model = foldwise.fit(X, y, "boosting", {"n_estimators": N_TREES, "max_leaf_nodes": N_LEAVES})
    foldwise.save(model, folder / "model.fw")
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    categories = list(X.select_dtypes(exclude="number"))
    pipeline = make_pipeline(
        make_column_transformer((encoder, categories), remainder="passthrough"),
        LGBMClassifier(n_estimators=N_TREES, num_leaves=N_LEAVES, n_jobs=1, verbose=-1),
    ).fit(X, y)
    joblib.dump(pipeline, folder / "pipeline.joblib")
    return rows, model.predict_proba(rows), pipeline.predict_proba(pd.DataFrame(rows))


def run_peer(path, port):
    import uvicorn
    from fastapi import FastAPI
    from pydantic import BaseModel

    class Rows(BaseModel):
        """A request's body."""

        rows: list[dict[str, Any]]

    app, pipeline = FastAPI(), joblib.load(path)
    classes = pipeline.classes_.tolist()

    @app.post("/predict")
    async def predict(body: Rows):  # Not a plain def, which would pay for a thread.
        return {
            "predictions": [
                {
                    "prediction": classes[shares.argmax()],
                    "probabilities": dict(zip(classes, shares.tolist(), strict=True)),
                }
                for shares in pipeline.predict_proba(pd.DataFrame(body.rows))
            ]
        }

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", access_log=False)


@contextmanager
def serving(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-W", "ignore", *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            process = psutil.Process(server.pid)
            while not any(each.status == "LISTEN" for each in process.net_connections()):
                if server.poll() is not None:
                    sys.exit("A server did not start.")
                time.sleep(0.1)
            yield process, port
        finally:
            server.terminate()


async def load(port, rows, expected, n_clients, seconds):
    """Return each request's time, the requests a second, and the count of wrong answers."""
    head = b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    bodies = [json.dumps({"rows": [row]}).encode() for row in rows]
    requests = [head + b"Content-Length: %d\r\n\r\n" % len(body) + body for body in bodies]
    times, wrong, expected, started = [], [], expected.tolist(), time.perf_counter()

    async def client(at):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < started + seconds:
            at = (at + 1) % len(rows)
            writer.write(requests[at])
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
            times.append(time.perf_counter() - sent)
            if headers.split()[1] != b"200" or not is_right(json.loads(body), expected[at]):
                wrong.append(at)
        writer.close()

    await asyncio.gather(*(client(31 * number) for number in range(n_clients)))
    return times, len(times) / (time.perf_counter() - started), len(wrong)


def is_right(answer, expected):
    (found,) = answer["predictions"]
    shares = found["probabilities"]
    is_close = all(abs(a - b) < 1e-9 for a, b in zip(shares.values(), expected, strict=True))
    return is_close and found["prediction"] == max(shares, key=shares.get)


def measure(arguments, rows, expected, seconds):
    with serving(*arguments) as (process, port):
        asyncio.run(load(port, rows, expected, N_CLIENTS, 2))
        times, _, wrong_alone = asyncio.run(load(port, rows, expected, 1, min(seconds, 5)))
        before = process.memory_info().rss / 1e6
        many, rate, wrong = asyncio.run(load(port, rows, expected, N_CLIENTS, seconds))
        after = process.memory_info().rss / 1e6
    return rate, [
        f"{1000 * statistics.median(times):.2f}",
        f"{rate:,.0f}",
        f"{wrong_alone + wrong} of {len(times) + len(many):,}",
        f"{before:.1f} to {after:.1f} in {seconds} s",
    ]


def main(is_short):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows, ours, theirs = prepare(folder, 5_000 if is_short else 40_000)
        command = ["-m", "foldwise", "serve", folder / "model.fw"]
        our_rate, our_row = measure(command, rows, ours, 3 if is_short else 60)
        command = [__file__, "--peer", folder / "pipeline.joblib"]
        their_rate, their_row = measure(command, rows, theirs, 3 if is_short else 15)
    header = ["Service", "Median ms, one client", f"Requests a second, {N_CLIENTS} clients"]
    print_table(
        [*header, "Wrong or not 200", "Memory, MB"],
        [["foldwise serve", *our_row], ["FastAPI, scikit-learn, LightGBM", *their_row]],
    )
    print(f"Foldwise answers {our_rate / their_rate:.1f} times as many requests a second.")


if __name__ == "__main__":
    if "--peer" in sys.argv:
        run_peer(sys.argv[2], int(sys.argv[-1]))
    else:
        main("--short" in sys.argv)
