"""How a page's links and a server's redirects are followed. The controller's relay does it the same way."""

from __future__ import annotations

import contextlib
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

PORTS = {"http": 80, "https": 443}


class _Anchors(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.base = ""
        self.links: list[str] = []
        # Python's parser stops at a `<![...>` that it does not know. With a space, it skips it as uv does.
        self.feed(page.replace("<![", "<! ["))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        href = (dict(attrs).get("href") or "").strip()
        if tag == "a" and href:
            self.links.append(href)
        elif tag == "base" and not self.base:
            self.base = href


def absolute(links: list[str], base: str) -> list[str]:
    """A link that is no URL leads nowhere, and must not hide the others."""
    urls = []
    for link in links:
        with contextlib.suppress(ValueError):
            urls.append(urljoin(base, link))
    return urls


def links_in_html(page: str, url: str) -> list[str]:
    anchors = _Anchors(page)
    with contextlib.suppress(ValueError):
        url = urljoin(url, anchors.base)
    return absolute(anchors.links, url)


def may_keep_login(from_url: str, to_url: str) -> bool:
    """On the same origin, and from a host's HTTP to its HTTPS."""
    before, after = urlsplit(from_url), urlsplit(to_url)
    old, new = ((url.scheme, url.port or PORTS.get(url.scheme)) for url in (before, after))
    return before.hostname == after.hostname and (old == new or (old, new) == (("http", 80), ("https", 443)))
