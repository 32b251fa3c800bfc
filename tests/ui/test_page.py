"""The web page, in the Chromium on PATH."""

import io
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from benchmarks.synthetic import leaves
from tests.helpers import MARKUP, save

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no Chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def visit(site):
    @contextmanager
    def opened(**how):
        with browser.new_context(base_url=site, **how) as context:
            page = context.new_page()
            page.errors = []
            page.on("console", lambda m: m.type == "error" and page.errors.append(m.text))
            page.on("pageerror", lambda error: page.errors.append(str(error)))
            page.on("request", lambda r: r.url.startswith(site) or page.errors.append(r.url))
            page.goto("/")
            yield page
            assert page.errors == []

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield opened


@pytest.fixture
def page(visit):
    with visit() as page:
        yield page


def search_with(page, path):
    page.get_by_label("Filter by path").fill(path)
    expect(page.locator(".tile")).to_have_count(1)
    page.locator(".open").click()
    page.locator(".matches").wait_for()


def box_of(page):
    page.wait_for_url(re.compile("box="))
    return [float(v) for v in re.search(r"box=([^&]*)", page.url)[1].split(",")]


def grey(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("L")).ravel()


def on_canvas(page, across, down):
    frame = page.locator(".canvas .picture").bounding_box()
    return {"x": frame["x"] + across * frame["width"], "y": frame["y"] + down * frame["height"]}


def test_browsing_pages_and_filters_and_goes_back(page):
    expect(page.locator(".tile")).to_have_count(120)
    page.get_by_text("Next →").click()
    expect(page.locator(".tile")).to_have_count(19)
    page.get_by_label("Filter by path").fill("nowhere")
    expect(page.get_by_text("No image has that in its path")).to_be_visible()
    search_with(page, "SCENE-3/view-1")
    page.go_back()
    page.reload()
    expect(page.get_by_label("Filter by path")).to_have_value("SCENE-3/view-1")
    expect(page.locator(".tile")).to_have_count(1)


def test_a_dragged_box_is_searched_outlined_downloaded_and_followed(page):
    search_with(page, "scene-1/view-0")
    page.mouse.move(**on_canvas(page, 0.75, 0.8))
    page.mouse.down()
    page.mouse.move(**on_canvas(page, 0.25, 0.2), steps=3)
    page.mouse.up()
    np.testing.assert_allclose(box_of(page), (100, 60, 300, 240), atol=2)
    page.reload()
    expect(page.locator(".matches .picture.verified svg")).to_have_count(4)
    expect(page.locator(".rest .tile").first).to_be_visible()
    expect(page.locator(".matches .path", has_text=MARKUP)).to_have_count(1)
    expect(page.locator(".matches dd", has_text="=<b>scene-1/view-2.jpg</b>")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    assert download.value.path().read_text().count('"verified"') == 4
    page.get_by_label("Search with scene-1/view-2.jpg").click()
    expect(page.locator("h1")).to_have_text("scene-1/view-2.jpg")
    expect(page.get_by_text("4 matches")).to_be_visible()


def test_a_phone_in_the_dark_boxes_by_touch_and_nothing_overflows(visit):
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "color_scheme": "dark"}
    with visit(**phone) as page:
        search_with(page, "scene-0/view-0")
        touch = page.context.new_cdp_session(page)
        path = [on_canvas(page, share, share) for share in (0.25, 0.5, 0.75)]
        for kind, points in zip(("Start", "Move", "Move", "End"), (*path, None), strict=True):
            given = {"type": f"touch{kind}", "touchPoints": [points] if points else []}
            touch.send("Input.dispatchTouchEvent", given)
        np.testing.assert_allclose(box_of(page), (100, 75, 300, 225), atol=2)
        expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")
        compare = page.locator(".matches .open").nth(1).get_attribute("href")
        for address in (page.url, compare, "#/browse", "#/groups", "#/status"):
            page.goto(address)
            page.reload()
            page.locator("h1").wait_for()
            assert page.evaluate("document.documentElement.scrollWidth") == 360, address


def test_the_keyboard_alone_boxes_and_chooses_a_method(page):
    page.get_by_label("Filter by path").press_sequentially("scene-2/view-0")
    expect(page.locator(".tile")).to_have_count(1)
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    page.locator(".matches").wait_for()
    for key in ("Tab", "Enter", "Tab", "5", "0", "Enter"):
        page.keyboard.press(key)
    assert box_of(page) == [50, 0, 400, 300]
    expect(page.get_by_text("Use the whole picture")).to_be_visible()
    expect(page.get_by_label("Left")).to_be_focused()
    page.get_by_text("How to search").press("Enter")
    page.get_by_label("Method").first.press("b")
    expect(page.get_by_text("Ranked, but not verified")).to_be_visible()
    page.get_by_label("Expansion").select_option("average")
    expect(page.get_by_text("3 matches")).to_be_visible()


GIVE = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "mine.jpg"));
    dispatchEvent(kind === "drop"
        ? new DragEvent(kind, {dataTransfer: data})
        : new ClipboardEvent(kind, {clipboardData: data}));
}"""


def test_a_picture_is_chosen_dropped_or_pasted(page, tmp_path):
    def file(scene):
        return save(tmp_path / f"{scene}.jpg", leaves(scene, grain=1 + (scene > 9)))

    with page.expect_file_chooser() as chooser:
        page.get_by_text("Search with a picture").click()
    chooser.value.set_files(file(99))
    expect(page.get_by_role("status")).to_have_text("No match")
    for kind, scene in (("drop", 0), ("paste", 3)):
        page.evaluate(GIVE, [kind, list(file(scene).read_bytes())])
        expect(page.locator(".matches .path").first).to_have_text(f"scene-{scene}/view-0.jpg")
    page.evaluate(GIVE, ["drop", [1, 2, 3]])
    expect(page.get_by_role("alert")).to_contain_text("not an image")
    assert "400" in page.errors.pop()  # the browser logs every refusal


def test_a_result_is_compared_aligned_and_traced(page):
    search_with(page, "scene-2/view-0")
    address = page.url
    page.locator(".matches .open").nth(1).click()
    expect(page.locator(".lines line").nth(20)).to_be_attached()
    page.wait_for_function("() => [...document.images].every((image) => image.complete)")
    middles = []
    for key in ("Home", "End"):
        page.get_by_role("slider").press(key)
        frame = page.locator(".stage").bounding_box()
        middle = {"x": frame["x"] + frame["width"] / 2, "y": frame["y"] + frame["height"] / 2}
        middles.append(grey(page.screenshot(clip=middle | {"width": 90, "height": 90})))
    assert 0.9 < np.corrcoef(middles)[0, 1] < 0.9999
    page.goto(f"{address}&verify=1")
    page.locator(".open:has(.linked)").first.click()
    expect(page.locator(".chain .path").first).to_have_text("scene-2/view-0.jpg")


def test_groups_and_duplicates_open_to_their_members(page):
    page.get_by_role("link", name="Groups").click()
    expect(page.locator(".cards .tile")).to_have_count(4)
    page.get_by_text("3 images").first.click()
    expect(page.locator(".tile:has(.mount)")).to_have_count(3)
    page.get_by_role("link", name="Duplicates").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.locator(".cards .open", has_text="scene-1/view-0.jpg").click()
    expect(page.locator(".tile", has_text="same bytes")).to_contain_text(MARKUP)
    expect(page.locator(".tile", has_text="same bytes")).to_contain_text("redundant")
    page.get_by_role("link", name="All duplicates").click()
    expect(page.get_by_text("Removing 1 redundant file would free")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert download.value.path().read_text(encoding="utf-8-sig").count(',False,"same bytes"') == 1
    page.get_by_role("link", name="Not judged in full").click()
    expect(page.locator(".tile").first).to_contain_text("too little detail")


def test_status_lists_skipped_files_and_a_dead_link_says_so(page):
    page.get_by_role("link", name="Status").click()
    expect(page.locator(".figures dd").first).to_have_text("139")
    expect(page.get_by_role("row", name="broken.jpg")).to_contain_text("not an image")
    page.goto("#/groups?image=9999")
    expect(page.get_by_text("It may have been removed")).to_be_visible()
    assert "404" in page.errors.pop()
