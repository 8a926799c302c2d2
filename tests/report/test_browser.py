"""The reports in headless Chromium, which can resolve no host name."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

# The reports forbid scripts, so a page of our own frames them and measures what was drawn.
MEASURE = """<!doctype html><body>{frames}<script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")]
  .map(({{contentDocument: page, width}}) => {{
    page.querySelectorAll("details").forEach(fold => fold.open = true);
    const drawn = figure => {{
      const marks = [...figure.querySelectorAll("circle, .role-mark path, .share")];
      const frame = figure.getBoundingClientRect();
      const inside = box => box.width > 1 && box.left >= frame.left && box.right <= frame.right;
      return marks.some(mark => inside(mark.getBoundingClientRect()));
    }};
    const figures = [...page.querySelectorAll("figure")];
    return {{
      figures: figures.length,
      blank: figures.filter(one => !drawn(one)).map(one => one.firstElementChild.textContent),
      overflow: page.documentElement.scrollWidth - width,
      active: page.querySelectorAll("script, img, iframe, [src], a:not([href^='#'])").length,
    }};
  }}));
console.log("measuring");
</script>"""


def test_every_chart_draws_and_fits_and_the_console_is_clean(reports, tmp_path):
    pages = [(reports / name).as_uri() for name in ("audit.html", "mastery.html")]
    frames = (
        f'<iframe src="{page}" width="{width}"></iframe>' for page in pages for width in (360, 1200)
    )
    (tmp_path / "measure.html").write_text(MEASURE.format(frames="".join(frames)))
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    browser = subprocess.run(
        [
            CHROMIUM, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
            "--disable-background-networking", "--disable-component-update", "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
            "--enable-logging=stderr", f"--user-data-dir={tmp_path / 'profile'}",
            *["--no-sandbox"] * as_root, "--dump-dom", (tmp_path / "measure.html").as_uri(),
        ],
        capture_output=True, text=True, timeout=180, check=True,
    )  # fmt: skip
    # Our own line shows that the console is being heard.
    console = [line for line in browser.stderr.splitlines() if ":CONSOLE" in line]
    assert len(console) == 1 and "measuring" in console[0], console
    measured = json.loads(html.unescape(re.search(r"<body>(.*)</body>", browser.stdout, re.S)[1]))
    assert [
        page["figures"] >= least for page, least in zip(measured, (60, 60, 2, 2), strict=True)
    ] == [True] * 4
    for page in measured:
        assert (page["blank"], page["active"]) == ([], 0)
        assert page["overflow"] <= 0
