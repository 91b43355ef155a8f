"""The page, in real Chromium. Set INFOPHASE_SCREENSHOTS to a folder to keep its pictures."""

import io
import os
import shutil
from pathlib import Path

import gemmi
import numpy as np
import pytest
from PIL import Image

from benchmarks.game_players import query, running_server

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
if CHROMIUM is None:
    pytest.skip("needs Chromium on the PATH", allow_module_level=True)
sync_api = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")

DEVICES = {
    "laptop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 375, "height": 720}, "has_touch": True, "is_mobile": True},
}
NAME = "<b>Ada</b>"
SCREENSHOTS = os.environ.get("INFOPHASE_SCREENSHOTS")


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


class Person:
    def __init__(self, page, device):
        self.page, self.device, self.tiles = page, device, page.locator(".tile")

    def press(self, target):
        target = self.page.locator(target) if isinstance(target, str) else target
        (target.tap if self.device == "phone" else target.click)()

    def reach(self, screen):
        self.page.wait_for_selector(f"[data-screen={screen}]")
        overflow = "document.documentElement.scrollWidth > innerWidth"
        assert not self.page.evaluate(overflow)
        if SCREENSHOTS:
            self.page.screenshot(path=Path(SCREENSHOTS, f"{self.device}_{screen}.png"))

    def play(self, oracle):
        self.reach("tournament")
        ((number,),) = query("SELECT max(id) FROM tournaments")
        for pick in oracle.best_two(number):
            self.press(self.tiles.nth(pick))
        self.press("#act")
        self.reach("feedback")
        assert self.page.inner_text("#headline").startswith("Perfect! +0.99")
        self.press("#act")

    def pictures(self):
        """The middle of each tile."""
        screen = np.array(Image.open(io.BytesIO(self.page.screenshot())).convert("RGB"), int)
        boxes = [{k: round(v) for k, v in tile.bounding_box().items()} for tile in self.tiles.all()]
        return [
            screen[b["y"] + 20 : b["y"] + b["height"] - 20, b["x"] + 10 : b["x"] + b["width"] - 10]
            for b in boxes
        ]

    def drag_first_tile(self):
        """Which tiles change."""
        before, box = self.pictures(), self.tiles.first.bounding_box()
        x, y = box["x"] + 20, box["y"] + 40
        if self.device == "phone":
            session = self.page.context.new_cdp_session(self.page)
            for kind, shift in (("Start", 0), ("Move", 30), ("Move", 60), ("End", None)):
                points = [] if shift is None else [{"x": x + shift, "y": y}]
                session.send(
                    "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
                )
        else:
            self.page.mouse.move(x, y)
            self.page.mouse.down()
            self.page.mouse.move(x + 60, y, steps=2)
            self.page.mouse.up()
        return [
            bool(np.abs(a - b).max() > 50) for a, b in zip(before, self.pictures(), strict=True)
        ]


@pytest.mark.parametrize("device", DEVICES)
def test_join_train_play_and_vote(browser, oracle, device):
    settings = "population_size=24", "generations=3", "automatic_share=0.96", "refine=True"
    context = browser.new_context(reduced_motion="reduce", **DEVICES[device])
    with running_server(*settings) as (_, address), context:
        page, problems, requests = context.new_page(), [], []
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda note: note.type == "error" and problems.append(note.text))
        page.on("request", lambda request: requests.append(request.url))
        person = Person(page, device)
        page.goto(address)
        person.reach("join")
        page.fill("#name", NAME)
        person.press("#join button")
        person.reach("examples")
        person.press("#act")

        person.reach("tournament")
        is_teal = [(p[..., 1] > p[..., 0] + 80).mean() > 0.005 for p in person.pictures()]
        assert is_teal == [True] * 12
        assert person.drag_first_tile() == [True] * 12
        person.press("#together")
        assert person.drag_first_tile() == [True] + [False] * 11
        assert page.locator(".tile[aria-pressed=true]").count() == 0

        for _ in range(6):
            assert "Level 0" in page.inner_text("#show-scores")
            person.play(oracle)
        person.reach("tournament")
        page.reload()
        person.reach("tournament")
        assert "Level 1" in page.inner_text("#show-scores")
        assert page.inner_text("#progress-title") == "Generation 2 of 3"
        assert page.inner_text("#progress-count") == "23 of 24 born"
        assert page.text_content("#leaderboard bdi") == NAME
        for _ in range(2):
            person.play(oracle)

        person.reach("ballot")
        person.press(person.tiles.nth(4))
        person.press("#act")
        person.reach("result")
        assert "1 of 1" in page.inner_text("#figures")
        assert page.locator("#curves polyline").count() == 4
        with page.expect_download() as download:
            person.press("[data-kind=mtz]")
        download.value.save_as("result.mtz")
        assert gemmi.read_mtz_file("result.mtz").nreflections == 37
        person.press("#act")
        person.reach("tournament")
        assert page.inner_text("nav [aria-current=true]") == "Protein"
        person.press("#show-scores")
        page.once("dialog", lambda dialog: dialog.accept())
        person.press("#leave")
        person.reach("join")
    assert query("SELECT count(*) FROM votes") == [(1,)]
    assert problems == []
    assert all(url.startswith(address) for url in requests)
