"""A configuration file that turns pip's `proxy` option off, so that pip reads `https_proxy` and `no_proxy`.

The option cannot name the relay: pip copies it into the arguments of the child that installs build
requirements. Nor can a variable or a flag unset it: pip ignores an empty PIP_PROXY, and takes an empty
`--proxy` to mean no proxy at all. An empty value in the file that pip reads last does unset it,
except in pip 25.2 and 25.3.
"""

from __future__ import annotations

import configparser
import contextlib
import os

from ..sections.python import PipParser, own_pip_files
from . import settings


def write(path: str, *later: str) -> None:
    """It repeats the files that pip skips once PIP_CONFIG_FILE names this one, and so may hold logins."""
    parser = PipParser()
    for displaced in (*own_pip_files(), *later):
        with contextlib.suppress(configparser.Error):  # the first look at the host reports that
            parser.add_file(displaced)
    parser.read_dict({"global": {"proxy": ""}, "install": {"proxy": ""}})
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        parser.write(file)


def include_environment(environment: str) -> None:
    """pip ranks an environment's file above the user's, but below one that PIP_CONFIG_FILE names, as ours is."""
    if settings.opening and not os.path.exists(os.environ.get("PIP_CONFIG_FILE", "")):
        write(f"{settings.opening.folder}/{settings.PIP_FILE}", f"{environment}/pip.conf")
