import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.offline.conftest import moorage, write  # noqa: F401

BROWSERS = ("chromium", "chromium-browser", "google-chrome")

# The page's own policy forbids added scripts, so it is opened untouched in a frame, and driven from outside.
DRIVER = """<!DOCTYPE html><pre></pre><iframe src="page.html" width="WIDTH" height="900"></iframe><script>
onload = () => {
  const page = frames[0].document;
  const visible = (selector) => [...page.querySelectorAll(selector)].filter((element) => element.checkVisibility());
  const texts = (selector) => visible(selector).map((element) => element.textContent.trim());
  const type = (words) => {
    page.getElementById("filter").value = words;
    page.getElementById("filter").dispatchEvent(new Event("input"));
  };
  let answer;
  try { answer = (() => { STEPS })(); } catch (error) { answer = String(error); }
  document.querySelector("pre").textContent = JSON.stringify(answer);
};
</script>"""


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("COLUMNS", "FORCE_COLOR", "NO_COLOR", "TERM"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def browse(tmp_path):
    """Opens a page in headless Chromium, and returns what a function body returns there."""
    browser = next(filter(None, map(shutil.which, BROWSERS)), None)
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")

    def browse(page, steps, width=1400):
        (tmp_path / "page.html").write_text(page, encoding="utf-8")
        driver = tmp_path / "driver.html"
        driver.write_text(DRIVER.replace("WIDTH", str(width)).replace("STEPS", steps), encoding="utf-8")
        flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --allow-file-access-from-files"
        command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", driver.as_uri()]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
        return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))

    return browse
