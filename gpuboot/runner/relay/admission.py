"""Which addresses a host may ask for: those under a source, and those that a source's pages link to."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Set
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from gpuboot.agent.shared.browsing import PORTS, absolute, links_in_html

_METADATA = ".metadata"  # an index serves a wheel's metadata beside the wheel, without a link (PEP 658)


class Address(NamedTuple):
    origin: tuple[str, str, int]  # the scheme, the host and the port
    path: str  # decoded, with no final slash


def address_of(url: str) -> Address | None:
    """None for what is no HTTP URL, or could be read in two ways, as `/source/../other` can."""
    try:
        parts = urlsplit(url)
        origin = (parts.scheme, parts.hostname or "", parts.port or PORTS[parts.scheme])
    except (ValueError, KeyError):
        return None
    path = unquote(parts.path)
    segments = [segment for segment in path.split("/") if segment not in ("", ".")]
    if parts.scheme not in PORTS or not parts.hostname or "\\" in parts.netloc + path:
        return None
    if any(unquote(segment).startswith("..") for segment in segments):
        return None
    return Address(origin, "".join(f"/{segment}" for segment in segments))


def _urls_in_json(page: str) -> list[str]:
    urls: list[str] = []

    def note(entry: dict[str, object]) -> None:
        if isinstance(url := entry.get("url"), str):
            urls.append(url)

    with contextlib.suppress(ValueError, RecursionError):
        json.loads(page, object_hook=note)
    return urls


def links_in(page: str, url: str) -> frozenset[Address]:
    """An index is HTML or JSON (PEP 503 and PEP 691)."""
    is_json = page.lstrip().startswith("{")
    links = absolute(_urls_in_json(page), url) if is_json else links_in_html(page, url)
    return frozenset(filter(None, map(address_of, links)))


class Admission:
    def __init__(self, sources: Iterable[str]) -> None:
        self._sources = [address for address in map(address_of, sources) if address]
        self._origins = {source.origin for source in self._sources}
        self._linked: set[Address] = set()
        self._moved: set[Address] = set()

    def admits_origin(self, address: Address) -> bool:
        return address.origin in self._origins

    def admits(self, address: Address) -> bool:
        wheel = address._replace(path=address.path.removesuffix(_METADATA))
        return self._is_of_a_source(address) or address in self._linked or wheel in self._linked

    def _is_of_a_source(self, address: Address) -> bool:
        return address in self._moved or any(
            address.origin == source.origin and f"{address.path}/".startswith(f"{source.path}/")
            for source in self._sources
        )

    def add_links(self, page: Address, links: Set[Address]) -> None:
        """Only a source's own pages count, or a chain of links would lead anywhere."""
        if self._is_of_a_source(page):
            self._origins.update({link.origin for link in links})
            self._linked.update(links)

    def add_move(self, page: Address, to: Address) -> None:
        self._origins.add(to.origin)
        (self._moved if self._is_of_a_source(page) else self._linked).add(to)
