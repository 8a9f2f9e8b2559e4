"""Imports installed packages as a user would."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import re

_STRAYS = {"benchmarks", "docs", "examples", "setup", "test", "tests"}


def import_errors(packages: list[str]) -> dict[str, str]:
    errors = {}
    for package in packages:
        try:
            for module in _modules_of(package):
                importlib.import_module(module)
        except (Exception, SystemExit) as error:
            errors[package] = f"{type(error).__name__}: {error}"[:600]
    return errors


def _modules_of(package: str) -> list[str]:
    """scikit-learn is `sklearn`. Nothing for a package of programs or data."""
    paths = [str(path) for path in importlib.metadata.files(package) or ()]
    found = (re.fullmatch(r"([A-Za-z]\w*)(?:/__init__\.py|\.py|\.[\w-]+\.so)", path) for path in paths)
    modules = sorted({each[1] for each in found if each} - _STRAYS)
    if not modules and any(path.endswith(".pth") for path in paths):  # an editable install lists no modules
        modules = [name for name in [package.replace("-", "_")] if importlib.util.find_spec(name)]
    namesakes = [module for module in modules if module.lower() == package.replace("-", "_")]
    return namesakes or modules
