"""The HTML report, in headless Chromium."""

import html
import json
import re
import shutil
import subprocess

import pytest

from saved import HOSTILE, check, finding, full_report, report, save

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [pytest.mark.once, pytest.mark.skipif(not BROWSER, reason="needs Chromium")]

# Runs after the page's own script, as a user at the page would.
VISIT = """<script>{
  const one = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent);
  const choose = (id, value) => { one(id).value = value; one(id).dispatchEvent(new Event("input")); };
  const unfold = (selector) => all(selector).forEach((node) => { node.open = true; node.ontoggle(); });
  let seen;
  try { seen = (() => { STEPS })(); } catch (error) { seen = { error: error.stack }; }
  document.body.replaceChildren(Object.assign(document.createElement("output"),
                                              { textContent: JSON.stringify(seen) }));
}</script>"""


@pytest.fixture
def visit(opjudge, tmp_path):
    def visit(contents, steps):
        opjudge("merge", save(tmp_path, contents), "--html", "page.html")
        page = tmp_path / "page.html"
        page.write_text(page.read_text(encoding="utf-8") + VISIT.replace("STEPS", steps), encoding="utf-8")
        # Chromium's sandbox does not start as root, which is usual in containers.
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        command = [BROWSER, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=300).stdout
        seen = json.loads(html.unescape(re.search("<output>(.*)</output>", dom, re.DOTALL)[1]))
        assert "error" not in seen, seen["error"]
        return seen

    return visit


def test_every_part_of_a_finding_is_shown_and_stays_text(visit):
    seen = visit(
        full_report(HOSTILE),
        """unfold("details.group"); unfold("details.check");
        return { foreign: all("img, [src], [href]").length, title: document.title, outcome: texts("#outcome"),
                 blocks: texts("#findings pre"), lines: texts("#findings p"), notices: texts("p.notice"),
                 maps: all("#findings canvas").map((canvas) => [canvas.height, canvas.width]) };""",
    )
    assert (seen["foreign"], seen["title"], seen["outcome"]) == (0, "opjudge report", ["failed"])
    assert seen["blocks"][:4] == [HOSTILE] * 3 + [f"opjudge run --filter 'all {HOSTILE}@{HOSTILE}'"]
    assert f"Worst: {HOSTILE}[1, 2] is nan, accepted -inf to 1e+300" in seen["lines"]
    assert f"Diagnosis: {HOSTILE.splitlines()[0]}" in seen["lines"]
    assert seen["maps"] == [[2, 3]]
    assert len(seen["notices"]) == 2


def test_a_large_report_is_filtered_and_stays_small_on_screen(visit):
    checks = [
        check(
            f"op{n % 50}/case",
            *[finding(tensor="y")] * (n % 50 == 7 and dtype == "f16"),
            op=f"op{n % 50}",
            matrix=f"N={n},dtype={dtype}",
        )
        for n in range(50_000)
        for dtype in ["f16", "f32"]
    ]
    seen = visit(
        report(*checks),
        """const count = () => one("#checks p").textContent, seen = { nodes: all("*").length };
        seen.attributes = texts("details.group tr:last-child .value");
        seen.counts = [count()];
        choose("#search", "op7/*N=57, f16"); seen.counts.push(count());
        one("#clear").click(); choose("#kind", "mismatch"); seen.counts.push(count());
        one("#clear").click(); one("#matrix button").click(); seen.counts.push(count());
        one("#checks button").click(); seen.rows = all("#checks details").length;
        return seen;""",
    )
    assert seen["counts"] == [f"{count} of 100,000 checks" for count in ["100,000", "1", "1,000", "2,000"]]
    assert seen["attributes"] == ["f16 (1,000 of 1,000)", "f32 (0 of 1,000)"]
    assert seen["rows"] == 100
    assert seen["nodes"] < 2000
