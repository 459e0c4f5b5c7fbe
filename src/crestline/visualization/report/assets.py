"""The JavaScript and the style sheet that the report and the widget share."""

import re
from functools import cache
from importlib.resources import files

_WEB_DIRECTORY = files("crestline.visualization.report") / "web"
_IMPORT_PATTERN = re.compile(r'^import \{[^}]*\} from "\./([\w.-]+)";\n', re.MULTILINE)
_EXPORT_PATTERN = re.compile(r"^export (?!default)", re.MULTILINE)


@cache
def bundle_script() -> str:
    """Return the modules of web/ as one module, each after those that it imports.

    They share one scope, so no two may define the same top-level name.
    """
    sources: dict[str, str] = {}

    def add_module(name: str) -> None:
        if name not in sources:
            source = (_WEB_DIRECTORY / name).read_text(encoding="utf-8")
            for dependency in _IMPORT_PATTERN.findall(source):
                add_module(dependency)
            sources[name] = _EXPORT_PATTERN.sub("", _IMPORT_PATTERN.sub("", source))

    add_module("main.js")
    return "\n".join(sources.values())


@cache
def bundle_style() -> str:
    """Return the style sheets of web/ as one."""
    names = ("page.css", "plots.css", "tables.css")
    return "".join((_WEB_DIRECTORY / name).read_text(encoding="utf-8") for name in names)
