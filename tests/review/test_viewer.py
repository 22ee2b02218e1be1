"""Opens the viewer from disk in the `chromium` on PATH."""

import io
import shutil
from dataclasses import dataclass, field

import numpy as np
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from scenario_gen import generate, view
from testing.helpers import write_spec

pytestmark = [pytest.mark.integration, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]

MARKUP_NAME = "</script><img src=x onerror=window.injected=1>"
SPEC = f"""
    name: "{MARKUP_NAME}"
    samples: 1
    rig: {{preset: kitti360, width_px: 500, ego_body: false}}
    edits:
      - add: {{class: car, name: "{MARKUP_NAME}", mesh: red.glb, size_m: [0.5, 0.4, 2.4], at: [0.2, 2.2]}}
      - add: {{class: truck, name: far, mesh: green.glb, size_m: [3, 1, 4], at: [5, 16]}}
    conditions: {{time: {{sweep: [day, dusk]}}, weather: overcast}}
    outputs: [panorama, mpi-jpeg]
"""
FOCAL_PX = 320
LOAD_TIMEOUT_MS = 60_000


@dataclass
class PageEvents:
    request_urls: list = field(default_factory=list)
    errors: list = field(default_factory=list)


def take_screenshot(page):
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
    return np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB")).astype(int)[40:-50]


def find_box_edges(page):
    """Returns the columns of the right edges of the near red box and the far green box."""
    red, green, blue = take_screenshot(page).transpose(2, 0, 1)
    is_red = red > 1.6 * np.maximum(green, blue) + 10
    is_green = green > 1.6 * np.maximum(red, blue) + 10
    return np.array([np.nonzero(mask)[1].max() for mask in (is_red, is_green)])


def compute_changed_fraction(first, second):
    return (np.abs(first - second).max(axis=2) > 20).mean()


def drag_pointer(page, distance_px):
    page.mouse.move(320, 200)
    page.mouse.down()
    page.mouse.move(320 + distance_px, 200)
    page.mouse.up()


def translate_camera(page, distance_px):
    page.keyboard.down("Shift")
    drag_pointer(page, distance_px)
    page.keyboard.up("Shift")


@pytest.fixture(scope="module")
def page_events():
    return PageEvents()


@pytest.fixture(scope="module")
def loaded_page(page_events, tmp_path_factory):
    directory = tmp_path_factory.mktemp("viewer")
    for name, color in (("red", (255, 0, 0)), ("green", (0, 255, 0))):
        trimesh.creation.box(vertex_colors=color).export(directory / f"{name}.glb")
    dataset = generate(write_spec(directory, SPEC), directory / "data", executor="local")
    page_path = view(dataset.root, directory / "a viewer")
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 2 * FOCAL_PX, "height": 400})
        page.on("request", lambda request: page_events.request_urls.append(request.url))
        page.on("pageerror", lambda error: page_events.errors.append(error))
        page.goto(page_path.as_uri())
        expect(page.locator("#counter")).to_have_text("1 / 2", timeout=LOAD_TIMEOUT_MS)
        yield page


@pytest.fixture
def page(loaded_page, page_events):
    """The first sample without overlays, rotated 90° to the left to face the boxes."""
    loaded_page.check("#planes")
    loaded_page.uncheck("#labels")
    loaded_page.uncheck("#invented")
    loaded_page.keyboard.press("r")
    for _ in range(2):
        drag_pointer(loaded_page, round(FOCAL_PX * np.pi / 4))
    yield loaded_page
    assert page_events.errors == []


def test_names_are_shown_as_text(page):
    assert page.text_content("#title").startswith(MARKUP_NAME)
    assert MARKUP_NAME in page.locator("#captions span").all_text_contents()
    assert page.evaluate("window.injected") is None
    assert page.locator("img").count() == 0


def test_boxes_appear_at_projected_positions(page):
    # The cameras' centroid is at x = 0.75 m and y = 0.
    expected_columns = [320 - FOCAL_PX * 0.3 / 2.4, 320 + FOCAL_PX * 5.75 / 15.5]
    assert find_box_edges(page) == pytest.approx(expected_columns, abs=8)


def test_drag_rotates_camera(page):
    initial_columns = find_box_edges(page)
    drag_pointer(page, 30)
    assert find_box_edges(page) - initial_columns == pytest.approx([30, 36], abs=3)


def test_shift_drag_shows_parallax(page):
    initial_columns = find_box_edges(page)
    translate_camera(page, 160)
    near_parallax_px, far_parallax_px = find_box_edges(page) - initial_columns
    assert near_parallax_px == pytest.approx(FOCAL_PX * 0.15 / 2.4, rel=0.25)
    assert 0 < far_parallax_px < near_parallax_px / 3


def test_panorama_mode_ignores_translation(page):
    initial_columns = find_box_edges(page)
    translate_camera(page, 160)
    page.uncheck("#planes")
    assert find_box_edges(page) == pytest.approx(initial_columns, abs=3)


def test_label_overlay_is_shown(page):
    screenshot = take_screenshot(page)
    page.check("#labels")
    assert 0.005 < compute_changed_fraction(take_screenshot(page), screenshot) < 0.3


def test_outpainted_pixels_are_highlighted(page):
    page.uncheck("#planes")
    screenshot = take_screenshot(page)
    page.check("#invented")
    assert 0.005 < compute_changed_fraction(take_screenshot(page), screenshot) < 0.7


def test_buttons_switch_samples(page):
    screenshot = take_screenshot(page)
    page.click("#next")
    expect(page.locator("#counter")).to_have_text("2 / 2", timeout=LOAD_TIMEOUT_MS)
    assert "dusk" in page.text_content("#title")
    assert np.abs(take_screenshot(page) - screenshot).mean() > 5
    page.click("#previous")
    expect(page.locator("#counter")).to_have_text("1 / 2", timeout=LOAD_TIMEOUT_MS)


def test_page_loads_only_local_resources(page, page_events):
    assert {url.partition(":")[0] for url in page_events.request_urls} - {"data"} == {"file"}
