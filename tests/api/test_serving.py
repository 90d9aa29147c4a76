"""The endpoint over real HTTP, and the page in a real browser."""

import concurrent.futures
import contextlib
import shutil
import threading
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

import train
from tests.table_models import tables
from train.serving.server import create_server

CHROMIUM = shutil.which("chromium")
WIDTHS = [1200, 360]


@contextlib.contextmanager
def serving(folder):
    model = train.load(folder.path)
    server = create_server(model, port=0, max_megabytes=1)
    threading.Thread(target=server.run, daemon=True).start()
    assert server.effective_host == "127.0.0.1"
    yield model, f"http://127.0.0.1:{server.effective_port}"
    server.trigger.pull_trigger(server.close)  # On the server's own thread.


@pytest.fixture(scope="module")
def photos(trained):
    with serving(trained) as served:
        yield served


@pytest.fixture(scope="module")
def rows(classifier):
    with serving(classifier) as served:
        yield served


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@contextlib.contextmanager
def opened(browser, url, width):
    page, faults = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: url in sent.url or faults.append(sent.url))
    page.goto(url)
    yield page
    assert not faults
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()


def post(url, **arguments):
    with requests.Session() as session:
        session.trust_env = False  # No proxy.
        return session.post(f"{url}/predict", **arguments)


def assert_same_answers(reply, model, paths, place):
    """Those of the endpoint, the API and the command, from the first added column on."""
    model.write_predictions(paths, place / "p.csv")
    frame = model.predict(paths)
    each = zip(
        reply.json()["predictions"],
        frame.to_dict("records"),
        tables.read(place / "p.csv"),
        strict=True,
    )
    for served, returned, written in each:
        assert list(served) == list(returned) == list(written)
        for name in list(served)[list(served).index("confidence") - 1 :]:
            if isinstance(value := served[name], float):
                assert value == float(written[name]) == pytest.approx(returned[name], rel=1e-6)
            elif value is not None:
                assert value == returned[name] and str(value).lower() in written[name].lower()


def test_the_endpoint_the_api_and_the_command_agree(home, photos, rows, tmp_path):
    paths = sorted(home.glob("drawings/*/0001.jpg"))
    reply = post(
        photos[1], files=[("file", (path.parent.name, path.read_bytes())) for path in paths]
    )
    assert [row["path"] for row in reply.json()["predictions"]] == [p.parent.name for p in paths]
    assert_same_answers(reply, photos[0], paths, tmp_path)
    new = list(tables.messy_rows(9, seed=4))
    path = Path(tables.write(tmp_path / "new.csv", new))
    for sent in (
        {"json": new},
        {"data": path.read_bytes()},
        {"files": {"a.csv": path.read_bytes()}},
    ):
        assert_same_answers(post(rows[1], **sent), rows[0], [path], tmp_path)


def test_clients_at_once_each_get_their_own_answer(home, photos):
    contents = [path.read_bytes() for path in sorted(home.glob("drawings/*/0002.jpg"))]

    def ask(content):
        return post(photos[1], data=content).json()["predictions"][0]["confidence"]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, contents * 4)) == pytest.approx(list(map(ask, contents)) * 4)


@pytest.mark.parametrize(
    ("sent", "status", "message"),
    [
        ({}, 400, "Send rows"),
        ({"data": b"{oops"}, 400, "not valid JSON"),
        ({"json": ["rows.csv"]}, 400, "Send a row such as"),
        ({"json": {"other": 1}}, 400, "The request lacks the columns"),
        ({"data": bytes(2**20 + 1)}, 413, "--max_megabytes"),
        ({"json": {}, "headers": {"Origin": "http://127.0.0.1:1"}}, 403, "other sites"),
        ({"json": {}, "headers": {"Host": "elsewhere.invalid"}}, 400, "not trusted"),
    ],
)
def test_a_bad_request_is_told_why(rows, sent, status, message):
    reply = post(rows[1], **sent)
    assert reply.status_code == status and message in reply.json()["error"]


def test_a_port_that_is_taken_is_named(rows):
    with pytest.raises(train.UserError, match="another --port"):
        create_server(rows[0], int(rows[1].rpartition(":")[2]), 1)


@pytest.mark.parametrize("width", WIDTHS)
def test_the_page_takes_a_photo_and_the_camera(home, photos, browser, width):
    model, url = photos
    path = home / "drawings" / "tree" / "0000.jpg"
    answer = model.predict(path).iloc[0]
    with opened(browser, url, width) as page:
        page.set_input_files("#file", path)
        best = page.locator("#chances div").first
        expect(best).to_have_text(f"{answer['label']}{answer['confidence']:.1%}")
        dropped = (
            "() => { const d = new DataTransfer(); d.items.add(new File(['a'], 'a')); return d }"
        )
        page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(dropped)})
        expect(page.locator("#problem")).to_contain_text("not a photo")
        page.click("#camera")
        expect(page.locator("#chances div")).to_have_count(3, timeout=30_000)
        with page.expect_response("**/predict"):  # It goes on by itself.
            expect(page.locator("#video")).to_be_visible()
        page.click("text=Stop the camera")
        expect(page.locator("#video")).to_be_hidden()


@pytest.mark.parametrize("width", WIDTHS)
def test_the_page_takes_a_row_and_shows_names_as_text(rows, browser, width):
    with opened(browser, rows[1], width) as page:
        page.get_by_label(tables.SIZE).fill("2.2")
        page.click("button")
        expect(page.locator("#guess")).to_have_text("<b>high</b>", timeout=30_000)
        page.get_by_label(tables.SIZE).fill("large")
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_contain_text("'large'")
