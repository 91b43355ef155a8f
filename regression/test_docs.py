"""The manual: its examples run, its links lead somewhere, and its parameters are today's."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").rglob("*.md"))
GENERATOR = runpy.run_path(str(ROOT / "docs" / "update_parameters.py"))


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    namespace = {}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            run = subprocess.run(
                ["bash", "-ec", code],
                capture_output=True,
                text=True,
                env=os.environ | {"PATH": path},
            )
            assert run.returncode == 0, f"{code}\n{run.stderr}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)\s]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("program", GENERATOR["PROGRAMS"])
def test_parameters_are_those_of_the_phil(program):
    page, contents = GENERATOR["page_with_parameters"](program)
    assert page.read_text("utf-8") == contents, "run python docs/update_parameters.py"
