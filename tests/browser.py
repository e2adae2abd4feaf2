"""Opens a page in headless Chromium, and asks it a question."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1400,1000"),
)
_WATCH = """<script>
const errors = [];
addEventListener("error", event => errors.push(event.message ?? "a resource failed"), true);
addEventListener("securitypolicyviolation", event => errors.push(event.blockedURI));
</script>"""
_ASK = """<script>
addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const text = selector => document.querySelector(selector)?.textContent ?? null;
  let answer;
  try { answer = (() => { QUESTION })(); } catch (error) { errors.push(String(error)); }
  document.body.innerHTML = '<pre id="answer"></pre>';
  document.body.firstChild.textContent = JSON.stringify({ answer, errors });
});
</script>"""


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


def ask(page, question):
    """What the JavaScript `question` returns once the page has loaded. Any error fails."""
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "page.html"
        watched = page.replace("<head>", f"<head>{_WATCH}", 1)
        path.write_text(watched + _ASK.replace("QUESTION", question), encoding="utf-8")
        command = [chromium(), *_FLAGS, *as_root, f"--user-data-dir={folder}/profile"]
        dom = subprocess.run(
            [*command, "--dump-dom", path.as_uri()], capture_output=True, check=True, timeout=120
        ).stdout.decode()
    result = json.loads(html.unescape(re.search(r'<pre id="answer">(.*?)</pre>', dom, re.S)[1]))
    assert result["errors"] == []
    return result["answer"]
