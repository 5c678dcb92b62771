"""`foldwise serve`, as a program and a browser meet it."""

import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from subprocess import TimeoutExpired

import httpx
import numpy as np
import pytest
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate
from playwright.sync_api import expect

import foldwise as fw
from foldwise.model.model import predictor_of
from foldwise.web import server
from foldwise.web.endpoint import Endpoint
from servers import customers, started

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = json.loads(customers(40, seed=1).drop("churn").write_json())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    table, path = customers(), tmp_path_factory.mktemp("serve") / "model.fw"
    model = fw.fit(table.drop("churn"), table["churn"], "logistic")
    fw.save(model.with_decision(threshold=0.2), path)
    return path


@pytest.fixture(scope="module")
def client(path):
    with (
        started("serve", path) as running,
        httpx.Client(base_url=running.url, trust_env=False, timeout=60) as client,
    ):
        yield client


def test_it_answers_as_the_model_does(client, path):
    model = fw.load(path)
    answer = client.post("/predict", json={"rows": ROWS, "reasons": 2}).json()
    found = answer["predictions"]
    assert [each["prediction"] for each in found] == model.predict(ROWS).tolist()
    assert [each["probabilities"] for each in found] == [
        {"no": no, "yes": yes} for no, yes in model.predict_proba(ROWS)
    ]
    assert any(e["prediction"] == "yes" and e["probabilities"]["yes"] < 0.5 for e in found)
    assert [each["reasons"] for each in found] == fw.reasons(model, ROWS, 2)
    assert answer["warnings"] == []
    assert client.post("/predict", json={"rows": []}).json()["predictions"] == []


def test_callers_at_once_each_get_their_own_answer(client, path):
    def ask(at):
        answer = client.post("/predict", json={"rows": [ROWS[at]], "reasons": at % 2})
        return answer.json()["predictions"][0]["probabilities"]["yes"]

    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(ask, range(len(ROWS))))
    np.testing.assert_allclose(found, fw.load(path).predict_proba(ROWS)[:, 1], atol=1e-12)


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("tenure", "long in row 7"),
        ("tenure", [1]),
        ("tenure", float("inf")),
        ("tenure", 10**400),
        ("plan", {"a": 1}),
        ("joined", "soon"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_cell_is_placed(client, column, cell):
    body = json.dumps({"rows": [*ROWS[:2], ROWS[2] | {column: cell}, ROWS[3]]})
    answer = client.post("/predict", content=body)
    assert answer.status_code == 422
    assert (answer.json()["row"], answer.json()["column"]) == (3, column)


def test_an_absent_column_is_refused_or_warned_of(client):
    lacking = {name: cell for name, cell in ROWS[0].items() if name != "tenure"}
    answer = client.post("/predict", json={"rows": [lacking]})
    assert (answer.status_code, answer.json()["column"]) == (422, "tenure")
    (warning,) = client.post("/predict", json={"rows": [ROWS[0], lacking]}).json()["warnings"]
    assert warning["column"] == "tenure" and "row 2" in warning["message"]


@pytest.mark.parametrize("level", ["weekly", "\ud83d"], ids=["plain", "half an emoji"])
def test_an_unseen_level_is_a_warning(client, level):
    body = json.dumps({"rows": [ROWS[0] | {"plan": level}], "reasons": 5})
    (warning,) = client.post("/predict", content=body).json()["warnings"]
    assert (warning["kind"], warning["column"]) == ("unseen_category", "plan")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"\xff{", 400),
        (b"[" * 100_000, 400),
        (b"[]", 422),
        (b'{"rows": {}}', 422),
        (b'{"rows": [1]}', 422),
        (b'{"rows": [], "reason": 1}', 422),
        (b'{"rows": [], "reasons": -1}', 422),
        (b'{"rows": [' + b"{}," * 800_000 + b"{}]}", 413),
        (b" " * 10_000_001, 413),
        ([b" " * 1_000_000] * 11, 413),
    ],
    ids=range(11),
)
def test_a_bad_body_is_refused_with_a_remedy(client, body, status):
    answer = client.post("/predict", content=iter(body) if isinstance(body, list) else body)
    assert answer.status_code == status
    assert any(word in answer.json()["detail"] for word in ("Send", "such as"))


def test_the_description_is_valid_and_fits_real_traffic(client):
    document = client.get("/openapi.json").json()
    validate(document)
    row = document["components"]["schemas"]["Row"]
    assert list(row["properties"]) == ["tenure", "plan", "joined", "zip", "<i>spend</i>"]
    assert "yearly" in row["properties"]["plan"]["anyOf"][0]["enum"]

    def fits(name, content):
        return OAS31Validator({**document, "$ref": f"#/components/schemas/{name}"}).is_valid(
            content
        )

    body = {"rows": [*row["examples"], ROWS[0] | {"plan": "new", "zip": None}], "reasons": 1}
    bad = {"rows": [ROWS[0] | {"tenure": "long"}]}
    assert fits("Request", body) and not fits("Request", bad)
    assert fits("Answer", client.post("/predict", json=body).json())
    assert fits("Error", client.post("/predict", json=bad).json())


def test_the_form_predicts_and_shows_names_as_text(client, tab):
    tab.goto(str(client.base_url))
    tab.get_by_label("plan").fill("monthly")
    tab.get_by_label("tenure").fill("2")
    tab.keyboard.press("Enter")
    expect(tab.locator("#answer")).to_contain_text("tenure is 2")
    tab.get_by_label("<i>spend</i>").fill("9000")
    tab.keyboard.press("Enter")
    expect(tab.locator(".field", has_text="<i>spend</i>")).to_contain_text("Check its units")
    assert tab.locator("form i, option b").count() == 0


def test_a_token_guards_all_but_health_and_sigterm_ends_it_cleanly(path):
    with (
        started("serve", path, env=os.environ | {"FOLDWISE_TOKEN": "s3cret"}) as running,
        httpx.Client(base_url=running.url, trust_env=False) as client,
    ):
        assert client.get("/health").json() == {"status": "ok"}
        assert {client.get(page).status_code for page in ("/", "/openapi.json")} == {401}
        for token, status in (("wrong", 401), ("s3cret", 200)):
            headers = {"Authorization": f"Bearer {token}"}
            assert (
                client.post("/predict", json={"rows": ROWS}, headers=headers).status_code == status
            )

        def slow_body():
            yield b'{"rows": '
            client.get("/health")  # By now the server holds the unfinished request.
            running.process.terminate()
            with pytest.raises(TimeoutExpired):
                running.process.wait(0.5)
            yield json.dumps(ROWS).encode() + b"}"

        assert client.post("/predict", content=slow_body(), headers=headers).status_code == 200
        assert running.process.wait(30) == 0


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--host", "0.0.0.0"], "Anyone who reaches it"),
        (["--host", "::", "--token", "abc"], "unencrypted"),
        (["--host", "localhost"], None),
    ],
)
def test_it_warns_beyond_loopback(foldwise, path, monkeypatch, flags, said):
    def refuse(*_):
        raise OSError("not bound")

    monkeypatch.setattr(server, "bound", refuse)
    err = foldwise("serve", path, *flags).err
    assert said in err if said else "Warning" not in err


def test_a_port_in_use_is_named(foldwise, path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = foldwise("serve", path, "--port", taken.getsockname()[1])
    assert ran.status == 1 and "another --port" in ran.err


@pytest.mark.parametrize("command", [["serve", "model.fw"], ["app"]], ids=lambda words: words[0])
def test_without_the_extra_it_says_what_to_install(foldwise, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    ran = foldwise(*command)
    assert ran.status == 1 and 'pip install ".[web]"' in ran.err


def test_a_bare_estimator_keeps_its_numeric_labels():
    bayes = fw.NaiveBayes().fit([[0, 7], [2, 7], [4, 7], [6, 7]], [3, 3, 8, 8])
    endpoint = Endpoint(predictor_of(bayes))
    endpoint.warm_up()
    (found,) = endpoint.answer([{"x0": 5, "x1": 7}], 1)["predictions"]
    assert (found["prediction"], found["reasons"]) == (8, ["x0 is 5"])
    assert list(found["probabilities"]) == ["3", "8"]
