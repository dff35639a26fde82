"""The manual and the examples do what they say."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


PAGES = [p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks(p, "python")]
# What each story must show.
EXAMPLES = {
    "quickstart": r"Selected: +5 of 500",
    "state_crime": r"District of Columbia .* bad leverage",
    "weak_signal": r"x12 +0\.\d+ +0\.\d+ +0\.00",
    "counts": r"(?s)times the variance of the model.*Rate ratios",
    "wrong_labels": r"True +0 +20",
    "tumour_types": r"(?s)Selected: +3 of 500.*is nerve, but looks like bone",
    "survival": r"(?s)Selected: +2 of 500.*hazard_upper",
    "detection_limit": r"(?s)Left-censored: +83.*Selected: +5 of 500",
    "spectra": r"tuned to predict +error 0\.[56]",
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_code_runs_and_prints_what_the_page_shows(page, tmp_path, capsys):
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks(page, "python")), "utf-8")
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert [shown for shown in blocks(page, "text") if shown not in printed] == []


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_tells_its_story_from_another_folder(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(EXAMPLES[script.stem], capsys.readouterr().out)


def test_the_manual_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path]
    build = subprocess.run(command, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    assert "robpen.Results.conf_int" in (tmp_path / "api.html").read_text("utf-8")
