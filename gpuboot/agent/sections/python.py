"""Python interpreters, and pip's configuration."""

from __future__ import annotations

import configparser
import glob
import json
import os
import re
import sys
from typing import Any

from .. import shell, uv_variables

_DESCRIBE = (
    "import sys,json,os,sysconfig;"
    "print(json.dumps({'version':list(sys.version_info[:3]),'implementation':sys.implementation.name,"
    "'free_threaded':bool(sysconfig.get_config_var('Py_GIL_DISABLED')),"
    "'path':os.path.realpath(sys.executable),"
    "'headers':os.path.exists(sysconfig.get_config_var('INCLUDEPY')+'/Python.h')}))"
)
PIP_KEYS = (
    "index-url",
    "extra-index-url",
    "find-links",
    "no-index",
    "trusted-host",
    "cert",
    "proxy",
    "constraint",
)
OWN_CONSTRAINTS = "gpuboot-constraints.txt"


def describe_python(python: str) -> Any:
    # -S: nothing from site-packages runs.
    answer = shell.run([python, "-I", "-S", "-B", "-c", _DESCRIBE], timeout=10)
    try:
        return json.loads(answer["out"]) if answer else None
    except ValueError:
        return None


def interpreters() -> dict[str, Any]:
    """The installed Pythons, the system's first."""
    folders = ["/usr/bin", "/usr/local/bin", *filter(os.path.isabs, os.environ.get("PATH", "").split(":"))]
    paths = [sys.executable]
    for folder in folders:
        named = sorted(glob.glob(os.path.join(glob.escape(folder), "python3*")))
        paths += [path for path in named if re.fullmatch(r"python3(\.\d+t?)?", os.path.basename(path))]
    described = shell.side_by_side(describe_python, shell.unique(map(os.path.realpath, paths)))
    # A shim and the Python that it starts report the same path.
    by_path = {python["path"]: python for python in described if python}
    return {"found": list(by_path.values())}


def own_pip_files() -> list[str]:
    """The file that PIP_CONFIG_FILE names, or else the user's."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if os.path.exists(named):
        return [named]
    home = os.path.expanduser("~")
    return [f"{home}/.pip/pip.conf", f"{os.environ.get('XDG_CONFIG_HOME') or home + '/.config'}/pip/pip.conf"]


def _pip_config_files() -> list[str]:
    """The files that pip reads. A later one overrides an earlier one."""
    if os.environ.get("PIP_CONFIG_FILE") == os.devnull:  # pip's documented switch for reading none
        return []
    folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return [*(f"{folder}/pip/pip.conf" for folder in folders), "/etc/pip.conf", *own_pip_files()]


class PipParser(configparser.RawConfigParser):
    """Takes each spelling of a key for the same key, as pip does."""

    def __init__(self) -> None:
        super().__init__(strict=False)

    def add_file(self, path: str) -> None:
        self.read_string((shell.read(path) or "").lstrip("\ufeff"), path)

    def optionxform(self, optionstr: str) -> str:
        return optionstr.lower().replace("_", "-").lstrip("-")


def _pip_file_settings() -> dict[str, str]:
    parser = PipParser()
    for path in _pip_config_files():
        try:
            parser.add_file(path)
        except configparser.Error:
            # The parser's own message quotes the line, which may hold a password.
            raise shell.Failure(f"{path} is not a valid pip configuration file") from None
    settings: dict[str, str] = {}
    for section in ("global", "install"):
        if parser.has_section(section):
            settings.update(parser.items(section))
    return settings


def pip() -> dict[str, Any]:
    """The settings that `pip install` would use, in pip's own order of precedence, and uv's indexes."""
    settings = _pip_file_settings()
    for key in PIP_KEYS:
        settings[key] = os.environ.get("PIP_" + key.upper().replace("-", "_")) or settings.get(key, "")
    settings = uv_variables.added_to(settings)
    # An activated environment of gpuboot's passes on its own pin, which is not a setting of the host.
    constraints = [path for path in settings["constraint"].split() if not path.endswith(OWN_CONSTRAINTS)]
    settings["constraint"] = " ".join(constraints)
    return {
        "settings": {key: settings[key] for key in PIP_KEYS if settings[key]},
        "constraints": {path: shell.read(path) for path in constraints if os.path.isabs(path)},
    }
