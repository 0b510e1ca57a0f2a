"""Real Chromium on the web client. Every page is watched for script errors and for breaches of its policy."""

import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

AXE = Path(__file__).parents[2] / "web/node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
USUAL = {"viewport": DESKTOP, "reduced_motion": "reduce"}
PATIENCE_MS = 90_000
# Nothing of these is the page's own fault.
NETWORK_NOISE = ("Failed to load resource", "WebSocket connection to")
# Each window's own toolbar would cost most of a second. This list replaces Playwright's, so it also
# switches off what would reach for the network.
FEATURES_OFF = """WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup InitialWebUI WebUIReloadButton
PreloadTopChromeWebUI SpareRendererForSitePerProcess PaintHolding DestroyProfileOnBrowserClose
MediaRouter OptimizationHints NetworkTimeServiceQuerying AimEnabled PreconnectToSearch LensOverlay
HttpsUpgrades HttpsFirstBalancedModeAutoEnable"""
FLAGS = ["--disable-gpu", f"--disable-features={','.join(FEATURES_OFF.split())}"]

expect.set_options(timeout=PATIENCE_MS)


@asynccontextmanager
async def chromium():
    installed = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if not (path := os.environ.get("CHROMIUM") or next(installed, None)):
        pytest.skip("The browser tests need Chromium: put `chromium` on PATH, or name it in CHROMIUM.")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        await browser.close()


class Tab:
    """A page in a browser profile of its own. `queries` has the body of each GraphQL request."""

    def __init__(self, page):
        self.page = page
        self.faults = []
        self.queries = []
        page.on("pageerror", self.faults.append)
        page.on("console", self._logged)
        page.on("request", self._requested)

    @classmethod
    async def open(cls, browser, url, **options):
        context = await browser.new_context(base_url=url, **USUAL | options)
        context.set_default_timeout(PATIENCE_MS)
        return cls(await context.new_page())

    def _logged(self, message):
        if message.type == "error" and not message.text.startswith(NETWORK_NOISE):
            self.faults.append(message.text)

    def _requested(self, request):
        if request.url.endswith("/graphql"):
            self.queries.append(request.post_data)

    async def sign_in(self, person):
        await self.page.request.get(await person.ask("mutation { createSignInLink }"))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name).first

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    async def submit(self, button, fields):
        for label, value in fields.items():
            await self.field(label).fill(value)
        await self.button(button).last.click()

    async def sees(self, *texts):
        for text in texts:
            await expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    async def settled(self):
        await expect(self.page.locator("h1")).to_be_attached()
        await expect(self.page.locator(".loading")).to_have_count(0)

    async def violations(self):
        """What axe finds that is serious or critical."""
        await self.settled()
        if not await self.page.evaluate("'axe' in window"):
            await self.page.evaluate(AXE.read_text())
        found = await self.page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })")
        return [
            f"{each['id']}: {node['html'][:200]} {node['failureSummary']}"
            for each in found["violations"]
            if each["impact"] in ("serious", "critical")
            for node in each["nodes"][:3]
        ]
