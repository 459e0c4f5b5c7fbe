"""The manual's code blocks and the docstrings' examples run, and its links have targets."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from typer.main import get_command

import crestline
from crestline.cli.app import app

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES_WITH_EXAMPLES = [
    module.name
    for module in pkgutil.walk_packages(crestline.__path__, "crestline.")
    if ">>>" in Path(module.module_finder.find_spec(module.name).origin).read_text("utf-8")
]
# The optional packages that a page needs, by a word in its code.
OPTIONAL_PACKAGES = {
    "anndata": "anndata",
    "scanpy": "scanpy",
    "torch": "torch",
    "TextEmbedder": "onnxruntime",
    "--text": "onnxruntime",
}
# A shell command runs if an earlier block of its page wrote its input.
SCRIPT_PREFIX = """
def _run_command(name, *arguments):
    from pathlib import Path
    from crestline.cli.app import app

    inputs = arguments[: 2 if name == "predict" else 1]
    if inputs and all(Path(path).is_file() for path in inputs):
        assert not app([name, *arguments], standalone_mode=False)
"""


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def list_blocks(page):
    """Return the language and the code of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def list_commands(code):
    """Return the arguments of each `crestline COMMAND` line, up to any pipe or redirection."""
    lines = re.findall(r"^(?:\$ )?crestline ([a-z].*)", code.replace("\\\n", ""), re.M)
    return [shlex.split(re.split(r" [|<>] ", line)[0], comments=True) for line in lines]


def build_script(page):
    parts = []
    for language, code in list_blocks(page):
        if language == "python":
            parts.append(code)
        else:
            parts += [f"_run_command(*{arguments!r})" for arguments in list_commands(code)]
    return "\n".join(parts)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "python" in dict(list_blocks(page))], ids=lambda p: p.name
)
def test_code_blocks_run(page, capsys):
    script = build_script(page)
    for word, package in OPTIONAL_PACKAGES.items():
        if word in script:
            pytest.importorskip(package)
    Path("page.py").write_text(SCRIPT_PREFIX + script, "utf-8")
    if "__main__" in script:  # The page starts processes, which import the main module.
        subprocess.run([sys.executable, "page.py"], check=True, timeout=600)
        return
    try:
        runpy.run_path("page.py")
    except Exception as error:
        if "Cannot fetch" in f"{error}{capsys.readouterr().err}":
            pytest.skip("the sentence model cannot be downloaded")
        raise
    finally:
        plt.close("all")


def test_shell_commands_have_valid_options():
    commands = get_command(app).commands
    blocks = (
        code for page in PAGES for language, code in list_blocks(page) if language != "python"
    )
    lines = [arguments for code in blocks for arguments in list_commands(code)]
    assert lines
    for name, *arguments in lines:
        if "--help" not in arguments:
            commands[name].make_context(name, arguments)  # This raises on a usage error.


def test_manual_mentions_every_option():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    mentioned = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", manual))
    for command in get_command(app).commands.values():
        for parameter in command.params:
            names = {name for name in parameter.opts if name.startswith("-")}
            assert not names or names & mentioned, names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_have_targets(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_hold(name):
    if name == "crestline.tl":
        pytest.importorskip("anndata")
    failed_count, attempted_count = doctest.testmod(importlib.import_module(name))
    assert attempted_count
    assert not failed_count
