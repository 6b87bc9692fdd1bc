"""A study's page, in headless Chromium; and names that must stay text."""

import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from studies import rows, write_balls, write_study

from pointcolor.cli import main

SLY = '=1+1 </script><img src=x onerror="window.hacked=1"> $\\input{x}_% | *a*'
FLAGS = "--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patched:
        patched.chdir(folder := tmp_path_factory.mktemp("report"))
        write_balls()
        assert (
            main(write_study(title=SLY, methods={SLY: "nearest", "Ours": {"weights": "default"}}, ratios=[2, 8, 0]))
            == 0
        )
    return folder / "out"


@pytest.fixture
def page(out, tmp_path):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the path")
    alone, troubles = Path(shutil.copy(out / "report.html", tmp_path)).as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.on("request", lambda request: request.url.startswith(("data:", alone)) or troubles.append(request.url))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.goto(alone)
        yield page
    assert not troubles


def seen(page, selector):
    page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
    return np.asarray(Image.open(io.BytesIO(page.locator(selector).screenshot())).convert("RGB"), float)[8:-8, 8:-8]


def test_the_page_stands_alone_and_its_slider_and_menus_work(page):
    assert page.locator("h1").inner_text() == page.title() == SLY and page.evaluate("window.hacked") is None
    assert page.locator("tbody th").nth(1).inner_text() == SLY
    assert page.locator(".plot").count() == 2 and seen(page, ".plot >> nth=0").std() > 10
    page.select_option("#ratio", "8x")
    errors = {}
    for method, differs in ((SLY, False), ("Ours", True)):
        page.select_option("#method", method)
        page.locator("#cut").fill("0")
        after, errors[method] = seen(page, "#slider"), seen(page, "#error").mean()
        page.locator("#cut").fill("100")
        assert (np.abs(seen(page, "#slider") - after).mean() > 1) == differs
    assert errors["Ours"] < errors[SLY]
    page.select_option("#ratio", "no guide")
    assert page.locator("#method option").all_inner_texts() == ["Constant color"]
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_names_stay_text_in_the_tables(out):
    assert rows(folder=out)[1]["method"] == f"'{SLY}"
    assert r"\$\textbackslash{}input\{x\}\_\% \textbar{}" in (out / "tables.tex").read_text()
    assert r"\<img src" in (markdown := (out / "tables.md").read_text()) and r"\| \*a\*" in markdown
