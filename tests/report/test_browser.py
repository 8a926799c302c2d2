"""The reports in headless Chromium, which can resolve no host name."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import tutorlens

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
    const split = option => option.getClientRects().length > 1 || (option.textContent.length < 25
      && option.offsetHeight > 1.5 * parseFloat(getComputedStyle(option).lineHeight));
    const plots = [...page.querySelectorAll(".plot > svg")];
    return {{
      options: page.querySelectorAll(".option").length,
      split: [...page.querySelectorAll(".option")].filter(split).map(one => one.textContent),
      unnamed: [...figures, ...plots].filter(one => !one.ariaLabel).length,
      links: [...page.querySelectorAll("a:not([href^='#'])")].map(one => one.getAttribute("href")),
      figures: figures.length,
      blank: figures.filter(one => !drawn(one)).map(one => one.firstElementChild.textContent),
      overflow: page.documentElement.scrollWidth - width,
      active: page.querySelectorAll("script, img, iframe, [src]").length,
    }};
  }}));
console.log("measuring");
</script>"""


@pytest.fixture
def pages(reports, untidy_log, untidy_result, tmp_path):
    """Each page, with the fewest charts that it should have."""
    assert untidy_log.dropped and untidy_result.skipped
    assert untidy_result.arms and untidy_result.splits
    results = (
        untidy_result,
        tutorlens.content(untidy_log),
        tutorlens.experiment.analyse(untidy_log),
    )
    untidy = [tutorlens.write_report(one, tmp_path / "untidy", log=untidy_log) for one in results]
    every = [reports / "audit.html", reports / "mastery.html", *untidy]
    return dict(zip(every, (60, 1, 30, 2, 2), strict=True))


def test_every_chart_draws_and_fits_and_the_console_is_clean(pages, tmp_path):
    views = [(page, width) for page in pages for width in (360, 1200)]
    frames = (f'<iframe src="{page.as_uri()}" width="{width}"></iframe>' for page, width in views)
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
    assert any(page["options"] for page in measured)
    for (path, width), page in zip(views, measured, strict=True):
        faults = (page["blank"], page["split"], page["active"], page["unnamed"])
        assert faults == ([], [], 0, 0), (path, width)
        assert page["overflow"] <= 0 and page["figures"] >= pages[path], (path, width)
        beside = {file.name for file in path.parent.glob(f"{path.stem}*")} - {path.name}
        assert set(page["links"]) == beside
