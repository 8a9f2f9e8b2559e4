"""The controller's own requests to the sources: through its proxy, with TLS verified, and with none of its logins."""

from __future__ import annotations

import ipaddress
import os
import re
import socket
from collections.abc import Mapping
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter

from gpuboot.agent.shared.browsing import may_keep_login
from gpuboot.runner.relay.admission import Address, address_of

SILENCE_SECONDS = 60
_CONNECT_SECONDS = 20
_MOST_REDIRECTS = 10
_CERTIFICATE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


class NotFetched(Exception):
    """Its text is a reason that is fit for the user."""


class Upstream:
    def __init__(self) -> None:
        # Not a Session, which would add this machine's ~/.netrc to what a host asks for.
        self._adapter = HTTPAdapter(pool_maxsize=32)

    def close(self) -> None:
        self._adapter.close()

    def ask(self, method: str, url: str, headers: Mapping[str, str]) -> tuple[requests.Response, str | None]:
        """The answer, whose body is not read yet, and the URL that it has moved to, if it has."""
        headers = {**headers, "Accept-Encoding": "identity"}
        previous: str | None = None
        for _ in range(_MOST_REDIRECTS):
            address = address_of(url)
            if address is None:
                raise NotFetched("it redirects to something that is no plain HTTP address")
            if previous and not may_keep_login(previous, url):
                if (urlsplit(previous).scheme, address.origin[0]) == ("https", "http"):
                    raise NotFetched("it redirects from HTTPS to HTTP")
                headers.pop("Authorization", None)
            response = self._send(method, url, address, headers)
            if not response.is_redirect:
                return response, url if previous else None
            response.close()
            url, previous = urljoin(url, response.headers["Location"]), url
        raise NotFetched("it redirects too often")

    def _send(self, method: str, url: str, address: Address, headers: Mapping[str, str]) -> requests.Response:
        host = address.origin[1]
        if any(map(is_this_machines_own, _addresses_of(host))):
            raise NotFetched(f"{host} is a loopback or link-local address, which no host may reach here")
        certificates = next(filter(None, map(os.environ.get, _CERTIFICATE_VARIABLES)), None)
        try:
            return self._adapter.send(
                requests.Request(method, url, headers).prepare(),
                stream=True,
                timeout=(_CONNECT_SECONDS, SILENCE_SECONDS),
                verify=certificates or True,
                proxies=requests.utils.get_environ_proxies(url),
            )
        except (OSError, ValueError) as error:
            raise NotFetched(_reason(error, host)) from None


def is_this_machines_own(address: str) -> bool:
    """A host names its own sources, and must not reach this machine's services or a cloud's metadata that way."""
    parsed = ipaddress.ip_address(address.partition("%")[0])
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return parsed.is_loopback or parsed.is_link_local or parsed.is_unspecified


def _addresses_of(host: str) -> list[str]:
    try:
        return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, ValueError):
        return []  # behind a proxy, only the proxy may know the name


def _reason(error: Exception, host: str) -> str:
    """Not the library's own text, which has the URL's path, and a token may be in that."""
    if isinstance(error, requests.exceptions.SSLError):
        detail = re.search(r"certificate verify failed: ([^(]+)", str(error))
        why = f" ({detail[1].strip()})" if detail else ""
        return f"TLS with {host} failed{why}; for a private authority, set REQUESTS_CA_BUNDLE here"
    if isinstance(error, requests.exceptions.ProxyError):
        return f"this machine's proxy did not connect to {host}"
    if isinstance(error, requests.exceptions.Timeout):
        return f"{host} did not answer in time"
    if isinstance(error, requests.exceptions.ConnectionError):
        return f"this machine cannot reach {host} either"
    if isinstance(error, requests.exceptions.RequestException | ValueError):
        return f"the request to {host} could not be made ({type(error).__name__})"
    return str(error)  # such as a file of certificates that is missing
