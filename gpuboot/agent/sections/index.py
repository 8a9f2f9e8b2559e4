"""What a package index has. The only sections that use the network."""

from __future__ import annotations

from typing import Any

from .. import web
from ..shell import Failure


def torch_files(index: str, network: dict[str, Any]) -> dict[str, Any]:
    try:
        files = web.index_files(f"{index.rstrip('/')}/torch/", network, timeout=6, attempts=1)
    except Failure as error:
        return {"error": str(error)}
    return {"count": len(files)}


def files(page: str, network: dict[str, Any]) -> dict[str, Any]:
    return {"names": sorted(web.index_files(page, network, timeout=10, attempts=2))}
