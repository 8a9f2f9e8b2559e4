"""Downloads, through the host's proxy or the relay, and with the credentials in a URL or in ~/.netrc.

`network` holds "proxies" (variables such as https_proxy), "cert" and "trusted_hosts".
"""

from __future__ import annotations

import base64
import http.client
import netrc
import os
import ssl
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from .relay import settings as relay
from .shared.browsing import links_in_html, may_keep_login
from .shared.relaying import NOT_RELAYED, PATIENCE_SECONDS
from .shell import Failure


def fetch(url: str, network: dict[str, Any], timeout: float = 30, attempts: int = 3) -> bytes:
    return _open(url, network, timeout, attempts)[0]


def _request(parts: SplitResult) -> urllib.request.Request:
    """The credentials go into a header, which only `_Redirects` passes on."""
    credentials, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host, fragment="").geturl())
    request.add_header("Accept", "text/html, */*")
    request.add_header("User-Agent", "gpuboot")
    if credentials:
        pair = unquote(credentials if ":" in credentials else f"{credentials}:")
    else:
        pair = _login_in_netrc(parts.hostname)
    if pair:
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(pair.encode()).decode())
    return request


class _Redirects(urllib.request.HTTPRedirectHandler):
    """A login stays with its origin. Another host gets only the one that ~/.netrc has for it."""

    def redirect_request(
        self, req: urllib.request.Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> urllib.request.Request | None:
        if super().redirect_request(req, fp, code, msg, headers, newurl) is None:
            return None
        before, after = urlsplit(req.full_url), urlsplit(newurl)
        request = _request(after)
        login = req.get_header("Authorization")
        if may_keep_login(req.full_url, newurl):
            if login:
                request.add_unredirected_header("Authorization", login)
        elif before.hostname == after.hostname or (before.scheme, after.scheme) == ("https", "http"):
            request.remove_header("Authorization")
        return request


def _login_in_netrc(host: str | None) -> str:
    """USER:PASSWORD, or nothing. As in pip, a file that cannot be read counts as absent."""
    try:
        logins = netrc.netrc(os.path.expanduser(os.environ.get("NETRC") or "~/.netrc"))
    except (OSError, ValueError, netrc.NetrcParseError):
        return ""
    entry = logins.authenticators(host) if host else None
    return f"{entry[0] or entry[1] or ''}:{entry[2] or ''}" if entry else ""


def _opener(parts: SplitResult, network: dict[str, Any]) -> urllib.request.OpenerDirector:
    os.environ.update(network.get("proxies") or {})
    context = ssl.create_default_context(cafile=network.get("cert"))
    host = parts.netloc.rpartition("@")[2]
    if {host, parts.hostname} & set(network.get("trusted_hosts") or ()):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return urllib.request.build_opener(_Redirects, urllib.request.HTTPSHandler(context=context))


def _opener_through(opening: relay.Opening) -> urllib.request.OpenerDirector:
    os.environ["no_proxy"] = ",".join(NOT_RELAYED)  # urllib reads this even when it is given its proxies
    return urllib.request.build_opener(
        _Redirects,
        urllib.request.ProxyHandler({"http": opening.proxy, "https": opening.proxy}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=opening.certificate)),
    )


def _open(url: str, network: dict[str, Any], timeout: float, attempts: int) -> tuple[bytes, str]:
    """The body, and the URL that redirects ended at."""
    parts = urlsplit(url if "://" in url else f"file://{url}")
    if relay.opening and parts.hostname not in NOT_RELAYED:
        # The relay is silent until it has a whole page, and has its own limit on a silent source.
        opener, timeout = _opener_through(relay.opening), PATIENCE_SECONDS
    else:
        opener = _opener(parts, network)
    while True:
        attempts -= 1
        request = _request(parts)  # a proxy's handler changes it, so it serves only once
        try:
            with opener.open(request, timeout=timeout) as response:
                return response.read(), response.geturl()
        except (OSError, http.client.HTTPException) as error:
            final = parts.scheme == "file" or (isinstance(error, urllib.error.HTTPError) and error.code < 500)
            if final or not attempts:
                raise Failure(
                    f"could not fetch {request.full_url}: {getattr(error, 'reason', error)}"
                ) from None
            time.sleep(1)


def index_files(page: str, network: dict[str, Any], timeout: float = 30, attempts: int = 3) -> dict[str, str]:
    """File names and their URLs, from a simple index's project page, a links page or a folder."""
    parts = urlsplit(page)
    if parts.scheme in ("", "file"):
        folder = unquote(parts.path) if parts.scheme else page
        if os.path.isfile(os.path.join(folder, "index.html")):
            page = os.path.join(folder, "index.html")
        elif os.path.isdir(folder):
            return {name: os.path.join(folder, name) for name in os.listdir(folder)}
    body, base = _open(page, network, timeout, attempts)
    files = {}
    for target in map(urlsplit, links_in_html(body.decode(errors="replace"), base)):
        if target.netloc == parts.netloc.rpartition("@")[2]:
            target = target._replace(netloc=parts.netloc)  # the same server takes the same credentials
        files[unquote(target.path.rpartition("/")[2])] = target.geturl()
    return files
