"""The docs' Python examples run, their commands exist, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from onlinesvc.cli.main import main

ROOT = Path(__file__).parent.parent
DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def links(page):
    """Each link within the project, as its file and its anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        yield (page.parent / file if file else page).resolve(), anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_examples_run_and_print_what_the_page_shows(page, address, tmp_path):
    program = "\n".join(blocks(page, "python")).replace("127.0.0.1:50051", address)
    (tmp_path / "page.py").write_text(program, "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for shown in blocks(page, "text"):
        assert shown in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_and_their_options_exist(page):
    lines = re.findall(r"(?:^| )onlinesvc ([^#\n]+)", "".join(blocks(page, "sh")), re.M)
    for line in lines + re.findall(r"`onlinesvc ([^`]+)`", prose(page)):
        command, words = main, line.split()
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        options = {name for option in command.params for name in option.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= options, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_one_place(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchors(file).count(anchor) != 1)
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in DOCS} <= {file for file, _ in links(ROOT / "README.md")}
