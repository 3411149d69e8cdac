import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.outside import program

TIDEGATE = Path(sys.executable).with_name("tidegate")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield browser
        browser.close()


class Desk:
    """A project's folder, the command, and a page in Chromium."""

    def __init__(self, root, page):
        self.root = root
        self.page = page
        self.servers = []

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(exist_ok=True)
            (self.root / name).write_text(dedent(text))

    def run(self, *arguments):
        done = subprocess.run([TIDEGATE, *arguments], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def serve(self, command):
        """Start `dev` or `console`, and open the link that it prints."""
        arguments = [TIDEGATE, command, "--port", "0", "--json"]
        self.servers.append(subprocess.Popen(arguments, cwd=self.root, stdout=subprocess.PIPE))
        printed = json.loads(self.servers[-1].stdout.readline())
        self.url = printed["url"]
        self.page.goto(printed["console"])

    def go(self, name):
        self.page.get_by_role("navigation").get_by_role("link", name=name, exact=True).click()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def confirm(self, name):
        dialog = self.page.get_by_role("dialog")
        dialog.get_by_role("button", name=name, exact=True).click()
        expect(dialog).to_have_count(0)

    def field(self, label):
        dialog = self.page.get_by_role("dialog")
        return (dialog if dialog.count() else self.page).get_by_label(label, exact=True)

    def node(self, name):
        return self.page.locator(f'.node[data-id="{name}"]')

    def expect_statuses(self, **statuses):
        for name, status in statuses.items():
            expect(self.node(name)).to_have_attribute("data-status", status)


@pytest.fixture
def desk(chromium, tmp_path):
    """It fails a test whose page throws, breaks its policy, or opens an alert."""
    context = chromium.new_context(viewport={"width": 1360, "height": 800})
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    desk = Desk(tmp_path, page)
    yield desk
    context.close()
    for server in desk.servers:
        server.terminate()
        server.communicate(timeout=30)
    assert faults == []
    assert [server.returncode for server in desk.servers] == [0] * len(desk.servers)
