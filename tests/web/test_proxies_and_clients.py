"""The servers behind a proxy, with other clients than ours, and on other systems."""

import http.client
import json
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import urljoin

import httpx
import pytest
from playwright.sync_api import expect

import foldwise as fw
from foldwise.web.server import address_of
from servers import customers, started

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOKEN = "a+b/c=="
BEARER = {"Authorization": f"Bearer {TOKEN}"}
BODY = {"rows": json.loads(customers(2, seed=1).drop("churn").write_json())}
JAVAS_ACCEPT = {"Accept": "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"}
BAD_REGISTRY = """
import mimetypes
for suffix in (".js", ".css", ".svg"):
    mimetypes.add_type("text/plain", suffix)
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    table, path = customers(), tmp_path_factory.mktemp("serve") / "model.fw"
    fw.save(fw.fit(table.drop("churn"), table["churn"], "logistic"), path)
    return path


@pytest.fixture(scope="module")
def url(path):
    with started("serve", path, "--token", TOKEN) as running:
        yield httpx.URL(running.url)


@pytest.fixture(scope="module")
def app_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    with started("app", folder, "--no-browser", before=BAD_REGISTRY) as running:
        yield httpx.URL(running.url)


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        yield client


def connected(url):
    return closing(http.client.HTTPConnection(url.host, url.port, timeout=60))


@contextmanager
def proxy(url, prefix, strips, added):
    """Yield the address of a reverse proxy that passes on only what is under `prefix`."""

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(prefix):
                self.send_error(404)
                return
            path = "/" + self.path.removeprefix(prefix).lstrip("/") if strips else self.path
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with connected(url) as connection:
                connection.request(self.command, path, body, dict(self.headers) | added)
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for header in [*answer.getheaders(), ("Connection", "close")]:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.read())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("strips", [True, False], ids=["stripped", "kept"])
@pytest.mark.parametrize("is_named", [True, False], ids=["named", "unnamed"])
def test_it_works_under_a_prefix(url, tab, strips, is_named):
    added = {"X-Forwarded-Prefix": "/models/churn"} if is_named else {}
    failures = []
    tab.on("response", lambda answer: answer.ok or failures.append(answer.url))
    with proxy(url, "/models/churn", strips, added) as front:
        tab.goto(f"{front}{'' if is_named else '/'}?token={TOKEN}")
        assert not failures
        tab.get_by_role("button", name="Predict").click()
        expect(tab.locator("#answer")).to_contain_text("Strongest reasons")
        assert [cookie["path"] for cookie in tab.context.cookies()] == ["/models/churn"]
        with tab.expect_response("**/openapi.json") as coming:
            tab.get_by_role("link", name="OpenAPI description").click()
        (server,) = coming.value.json()["servers"]
        assert urljoin(coming.value.url, server["url"]) == front + "/"
        assert not failures

        tab.context.clear_cookies()
        tab.goto(front + "/")
        expect(tab.get_by_role("alert")).to_contain_text("Bearer")
        assert failures == [front + "/"]
        assert httpx.get(f"{front}/health", trust_env=False, timeout=60).status_code == 200


@pytest.mark.parametrize("route", ["/predict/", "//predict", "/v1/predict/", "/static/predict"])
def test_a_route_is_answered_in_place_and_guarded_however_it_is_spelt(client, url, route):
    address = url.copy_with(path=route)
    expected = client.post("/predict", json=BODY, headers=BEARER).json()
    answer = client.post(address, json=BODY, headers=BEARER)
    assert answer.status_code == 200 and answer.json() == expected
    assert client.post(address, json=BODY).status_code == 401


def test_nothing_redirects(client, app_url):
    assert client.get("/health/").status_code == 200
    for route in ("/static", "/absent"):
        assert client.get(route, headers=BEARER).status_code == 404
    answer = client.post(app_url.copy_with(path="/studies/"), data={"example": "iris"})
    assert answer.status_code == 200


def test_an_idle_connection_outlasts_uvicorns_own_five_seconds(url):
    with connected(url) as connection:
        for pause in (6, 0):
            connection.request("GET", "/health")
            assert json.load(connection.getresponse()) == {"status": "ok"}
            time.sleep(pause)


def test_the_cookie_is_kept_from_plain_http_behind_tls(client):
    for scheme in ("http", "https"):
        answer = client.get("/", params={"token": TOKEN}, headers={"X-Forwarded-Proto": scheme})
        assert ("Secure" in answer.headers["set-cookie"]) == (scheme == "https")


def test_one_cookie_serves_every_process_behind_a_balancer(client, path):
    client.get("/", params={"token": TOKEN})
    with started("serve", path, "--token", TOKEN) as other:
        assert client.get(other.url).status_code == 200


@pytest.mark.parametrize("spelt", [TOKEN, "a%2Bb%2Fc%3D%3D"])
def test_a_token_works_as_typed_or_escaped(client, spelt):
    assert client.get(f"/?token={spelt}").status_code == 200
    assert client.get("/openapi.json").status_code == 200


def test_a_client_that_asks_for_html_by_default_gets_json(client, app_url):
    answers = [
        client.post("/predict", json={"rows": [{}]}, headers=JAVAS_ACCEPT | BEARER),
        client.post("/predict", json=BODY, headers=JAVAS_ACCEPT),
        client.get("/predict/", headers=JAVAS_ACCEPT | BEARER),
        client.get("/openapi.json", headers=JAVAS_ACCEPT),
        client.post(app_url.copy_with(path="/studies/gone/predict"), headers=JAVAS_ACCEPT),
    ]
    assert [answer.status_code for answer in answers] == [422, 401, 405, 401, 404]
    assert all(answer.json()["detail"] for answer in answers)


@pytest.mark.parametrize("is_chunked", [False, True], ids=["whole", "chunked"])
def test_an_offer_of_http_2_does_not_cost_the_body(url, is_chunked):
    """Java's `HttpClient` makes this offer by default."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    body = json.dumps(BODY).encode()
    with connected(url) as connection:
        for _ in range(2):
            connection.request("POST", "/predict", [body] if is_chunked else body, offer | BEARER)
            assert len(json.load(connection.getresponse())["predictions"]) == 2


def test_files_keep_their_types_whatever_the_system_says(client, app_url):
    types = {"app.js": "text/javascript", "app.css": "text/css", "icon.svg": "image/svg+xml"}
    for name, expected in types.items():
        answer = client.get(app_url.copy_with(path=f"/static/{name}"))
        assert answer.headers["content-type"].startswith(expected)


@pytest.mark.parametrize(("host", "shown"), [("0.0.0.0", "127.0.0.1"), ("::", "[::1]")])
def test_the_printed_address_is_one_that_opens(host, shown):
    assert address_of(SimpleNamespace(getsockname=lambda: (host, 80))) == f"http://{shown}:80"
