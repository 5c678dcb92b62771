"""What `foldwise app` refuses, and what it leaves alone."""

import http.client
import json

import httpx
import psutil
import pytest

import foldwise as fw
from servers import customers, started


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("app") / "studies"


@pytest.fixture(scope="module")
def running(root):
    with started("app", root, "--no-browser") as running:
        yield running


@pytest.fixture
def client(running):
    with httpx.Client(
        base_url=running.url.partition("?")[0], trust_env=False, timeout=60
    ) as client:
        assert client.get(running.url).status_code == 200  # This leaves the cookie.
        yield client


def test_it_listens_on_loopback_only(running):
    sockets = psutil.Process(running.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


def test_nothing_answers_without_the_token(client):
    study = client.post("/studies", data={"example": "iris"}).json()["go"]
    client.cookies.clear()
    for path in ("/", "/?token=wrong", "/?token=é", study, f"{study}/model.fw", "/absent"):
        assert client.get(path).status_code == 401
    assert client.post(f"{study}/delete").status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_other_pages_are_refused_even_with_the_cookie(client, root, headers):
    before = sorted(root.iterdir())
    assert client.post("/studies", data={"example": "iris"}, headers=headers).status_code == 403
    assert sorted(root.iterdir()) == before


def test_too_large_an_upload_is_refused_before_it_is_sent(running):
    url = httpx.URL(running.url)
    connection = http.client.HTTPConnection(url.host, url.port, timeout=30)
    connection.request("POST", f"/studies?{url.query.decode()}", None, {"Content-Length": 10**9})
    answer = connection.getresponse()
    assert answer.status == 413 and b"500 MB" in answer.read()
    connection.close()


@pytest.mark.parametrize("name", ["../../out.csv", "-x.csv", "example:iris", "..", "é" * 300])
def test_an_uploads_name_is_no_path_or_flag(client, root, name):
    table = customers(30).write_csv().encode()
    study = client.post("/studies", files={"file": (name, table)}).json()["go"]
    assert "30 rows" in client.get(study).text
    (kept,) = [
        path for path in root.parent.rglob("*") if path.is_file() and path.read_bytes() == table
    ]
    assert kept.parent.name == "data" and kept.parents[2] == root
    client.post(f"{study}/delete")
    assert not kept.parents[1].exists()


def test_only_studies_can_be_named(client, root):
    (root / "mine").mkdir()
    (root / "mine/report.html").write_text("my own")
    for name in ("mine", "%2E%2E", "..%2Fstudies"):
        assert client.get(f"/studies/{name}/report.html").status_code == 404
        assert client.post(f"/studies/{name}/delete").status_code == 404
    assert client.post("/studies", data={"file": str(root / "mine/report.html")}).status_code == 422


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_run_folder_from_elsewhere_is_listed_and_keeps_the_users_files(client, root):
    table, folder = customers(90), root / "by hand #1"
    fw.compare(table["tenure", "zip"], table["plan"], ["bayes"], out=folder, progress=False)
    (folder / "notes.txt").write_text("mine")
    study = "/studies/by%20hand%20%231"
    assert f'href="{study}"' in client.get("/").text
    for tab in ("", "/try", "/score", "/validate", "/refit", "/export"):
        assert client.get(study + tab).status_code == 200
    assert "sandbox" in client.get(f"{study}/report.html").headers["content-security-policy"]
    client.post(f"{study}/decide", data={"threshold": "0.01", "positive": "2"})
    answer = client.post(f"{study}/predict", json={"rows": table["tenure", "zip"].to_dicts()})
    assert {each["prediction"] for each in answer.json()["predictions"]} == {"yearly"}
    client.post(f"{study}/delete")
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_a_second_app_on_one_folder_is_refused(foldwise, running, root):
    ran = foldwise("app", root, "--no-browser")
    assert ran.status == 1 and "Another Foldwise app" in ran.err


def test_progress_can_be_read_by_a_program(foldwise, monkeypatch):
    monkeypatch.setenv("FOLDWISE_PROGRESS", "json")
    monkeypatch.setattr("foldwise.runtime.progress._LIVE_SECONDS", 0)
    err = foldwise("compare", "example:iris", "--methods", "bayes").err
    events = [json.loads(line) for line in err.splitlines() if line.startswith("{")]
    assert {"stage": "Tuning", "share": 1} in events
    assert {"message": "Writing the report."} in events
    assert events[-1]["stage"].startswith("Report") and events[-1]["share"] == 1
