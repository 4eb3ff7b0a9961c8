"""The page's figures are the run's, and it works in a browser with nothing else."""

import base64
import gzip
import html
import json
import re
import shutil

import numpy as np
import onnx
import pytest

import edgewright as ew
from edgewright.frontends import tflite
from edgewright.report.advice import advice
from edgewright.report.study import Study
from support.compiled import DIGITS, cli
from support.networks import convolutions
from support.onnx_models import from_text

HOSTILE = """<script>window.broken=1</script><img src=x onerror="window.broken=1">'&"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield (launched := driver.chromium.launch(executable_path=program, args=["--no-sandbox"]))
        launched.close()


@pytest.fixture
def opened(browser):
    page, faults = browser.new_page(viewport={"width": 1200, "height": 900}), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    page.on(
        "request", lambda request: None if request.url.startswith(("file:", "data:")) else faults.append(request.url)
    )

    def open_page(path):
        page.goto(path.as_uri())
        return page

    yield open_page
    assert not faults and page.evaluate("window.broken") is None
    page.close()


def number(text):
    return int(text.replace(",", ""))


@pytest.mark.slow
def test_two_targets_in_a_browser(tmp_path, opened):
    cli("report", DIGITS, "-t", "pulp-ne16", "--against", "cv32e40p", "-o", tmp_path / "page.html")
    page, profile = opened(tmp_path / "page.html"), ew.compile(DIGITS, "cv32e40p").profile()
    assert page.locator("h2:visible").first.inner_text() == "What costs most"
    assert page.locator("svg[role=img]:visible").count() >= 4
    page.click("main > nav >> text=cv32e40p")
    cycles = page.locator("table.layers:visible td:nth-child(5)")
    assert [*map(number, cycles.all_inner_texts())] == [layer.cycles for layer in profile.layers]
    page.click("table.layers:visible th >> text=cycles")
    assert number(cycles.first.inner_text()) == (most := max(layer.cycles for layer in profile.layers))
    page.locator(".costliest:visible button").first.click()
    assert "Kernel(" in page.inner_text("dialog pre:visible") and "Not " in page.inner_text("dialog .decisions")
    page.click("dialog nav >> text='C'")
    assert "void layer_" in page.inner_text("dialog pre:visible")
    page.click("dialog nav >> text=Assembly")
    lines = page.locator("dialog pre:visible div").all_inner_texts()
    assert any("cv.sdotsp" in line for line in lines)
    assert sum(number(line[11:23].strip() or "0") for line in lines) == pytest.approx(most, rel=0.01)
    page.click("dialog >> text=Close")
    page.click("text=Side by side")
    assert f"{profile.cycles:,}" in page.inner_text("table.totals")
    assert page.evaluate("document.documentElement.scrollWidth") <= 1200


def test_a_name_stays_text(tmp_path, opened):
    model = from_text("(float[4,4] x) => (float[] y) { h = Softmax(x) y = Softmax(h) }")
    model.graph.node[0].name, model.graph.node[1].name = HOSTILE, "</script><!--\x1b\u202e"
    onnx.save(model, path := tmp_path / "<b>.onnx")
    ew.compile(path, "c").report(tmp_path / "page.html", against=ew.compile(path, "rv32imfc"))
    page = opened(tmp_path / "page.html")
    page.fill("input:visible", "onerror")
    (row,) = page.locator("table.layers:visible tbody tr:visible").all()
    row.click()
    assert HOSTILE in page.inner_text("dialog h2") and page.inner_text("h1").startswith("<b>.onnx")
    page.click("dialog nav >> text=Assembly")
    assert "layer_0:" in page.inner_text("dialog pre:visible")
    assert page.locator("img, main script:not([type])").count() == 0


def deep(count):
    """Residual blocks of three layers, which no stage can fuse."""
    nodes = (
        f"a{n} = Softmax(x{n}) b{n} = MatMul(a{n}, w) c{n} = Softmax(b{n}) x{n + 1} = Add(c{n}, x{n})"
        for n in range(count)
    )
    return from_text(f"(float[1,8] x0) => (float[] x{count}) {{ {' '.join(nodes)} }}", w=np.eye(8, dtype="f") + 1)


@pytest.mark.slow
def test_five_hundred_layers(tmp_path, opened):
    ew.compile(deep(170), "rv32imfc").report(tmp_path / "page.html")
    page = opened(tmp_path / "page.html")
    nodes = page.locator("svg[aria-label^='The network'] [data-layer]")
    assert nodes.count() == page.locator("table.layers tbody tr").count() >= 500
    nodes.last.click()
    assert page.inner_text("dialog h2").startswith(f"#{nodes.count() - 1} ")
    assert (tmp_path / "page.html").stat().st_size < 8 << 20


def test_a_notebook_shows_the_page(tmp_path, opened):
    (tmp_path / "notebook.html").write_text(ew.compile(DIGITS, "cv32e40p")._repr_html_(), "utf-8-sig")
    frame = opened(tmp_path / "notebook.html").frame_locator("iframe")
    frame.locator(".costliest button").first.click()
    assert "Decisions" in frame.locator("dialog").inner_text()


TILED = tflite.from_bytes("model.tflite", convolutions((1, 14, 12, 32), (32, 3, 1), (16, 1, 2)))


def test_the_trace_has_the_runs_times(tmp_path):
    program = ew.compile(TILED, ew.target("pulp-ne16", l1=24576))
    program.report(tmp_path / "page.html", trace=tmp_path / "trace.json")
    packed = re.search(r'href="data:application/gzip;base64,([^"]*)', (tmp_path / "page.html").read_text("utf-8"))[1]
    assert gzip.decompress(base64.b64decode(html.unescape(packed))) == (tmp_path / "trace.json").read_bytes()
    events, profile = json.loads((tmp_path / "trace.json").read_text())["traceEvents"], program.profile()
    tracks = {event["args"]["name"]: event["tid"] for event in events if event["name"] == "thread_name"}
    assert {"layers", "core 7", "dma (fetch)", "ne16"} <= tracks.keys()
    for name, track in tracks.items():
        spans = np.array(
            [(e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X" and e["tid"] == track]
        ).ravel()
        assert (np.diff(spans) > -1e-9).all() and spans[-1] <= profile.latency_us + 1e-9, name
        assert name != "layers" or spans[-1] == pytest.approx(profile.latency_us)


@pytest.mark.slow
def test_traffic_is_what_the_dma_must_move():
    study = Study(ew.compile(TILED, "pulp"), None)
    weights, ports = 32 * 9 * 32 + 16 * 32, 14 * 12 * 32 + 7 * 6 * 16
    assert weights + ports <= sum(row.traffic["l2"] for row in study.rows) < 1.5 * (weights + ports)
    assert all(0 < share <= 1 for row in study.rows for share in (study.busy(row)["cores"], study.utilisation(row)))


def test_the_advice_when_followed_is_a_gain():
    before = Study(ew.compile(TILED, "pulp-ne16"), None)
    assert "--rounding hardware" in advice(before, before.rows[0])[0]
    after = Study(ew.compile(TILED, "pulp-ne16", rounding="hardware"), None)
    assert after.rows[0].time < before.rows[0].time and "--rounding" not in "".join(advice(after, after.rows[0]))


@pytest.mark.parametrize("target", ["cortex-m4", "examples/cached_chip.py"])
@pytest.mark.slow
def test_other_kinds_of_chip(tmp_path, target):
    if target == "cortex-m4":
        pytest.importorskip("unicorn")
    ew.compile(DIGITS, target).report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "smlad" in page if target == "cortex-m4" else "misses simulated" in page


def test_a_layer_on_a_branch_that_is_not_taken(tmp_path):
    sides = "then_branch = t () => (float[4] u) { u = Softmax(x) }, else_branch = f () => (float[4] v) { v = Neg(x) }"
    program = ew.compile(from_text(f"(bool c, float[4] x) => (float[] y) {{ y = If<{sides}>(c) }}"), "pulp")
    program.report(tmp_path / "page.html", np.array(True), np.ones(4, "f"))
    assert (tmp_path / "page.html").read_text("utf-8").count("It did not run on this input") == 1


def test_a_page_is_not_written_over_an_input_or_into_a_folder(tmp_path):
    shutil.copy(DIGITS, model := tmp_path / "model.onnx")
    assert "would replace the input" in cli("report", model, "-o", model, expect=2).stderr
    assert "it is a folder" in cli("report", model, "-o", tmp_path, expect=2).stderr
