"""The relay's proxy, between real clients and real TLS servers on loopback."""

import base64
import contextlib
import json
import os
import shutil
import socket
import socketserver
import subprocess
import sys
import sysconfig
import tempfile
import threading
import venv
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from uv import find_uv_bin

from gpuboot.agent.ops import uv
from gpuboot.agent.relay import pip_config, port, settings
from gpuboot.agent.shared.tunnel import Tunnel
from gpuboot.agent.shell import Failure
from gpuboot.agent.web import fetch, index_files
from gpuboot.hosts.exchange import AgentError
from gpuboot.hosts.host import Host
from gpuboot.hosts.transport.local import LocalTransport
from gpuboot.model.calls import agent, call
from gpuboot.model.snapshots import Section
from gpuboot.plan.relay.sources import PYTHON_BUILDS
from gpuboot.runner.relay import upstream
from gpuboot.runner.relay.admission import Admission
from gpuboot.runner.relay.authority import Authority
from gpuboot.runner.relay.cache import Cache
from gpuboot.runner.relay.proxy import Proxy
from gpuboot.runner.relay.relay import Relay
from gpuboot.runner.survey import Survey
from tests.lab.internet import Site, certify
from tests.lab.network import Mirror, Server
from tests.lab.tools import put, run
from tests.lab.wheels import wheel
from tests.support import wait_until

TOKEN = "0123456789abcdef"
BIG = os.urandom(3 << 20)


class Web:
    """`index.test` and `cdn.test`, whose names only the controller knows, and a relay that admits /simple."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder / "served", stack
        self.authority, context = certify(folder, "DNS:index.test", "DNS:cdn.test")
        self.index, self.cdn = (
            self.own(Site(("127.0.0.1", 0), lambda: [self.folder], context)) for _ in "12"
        )
        self.simple = f"https://index.test:{self.index.port}/simple"
        self.files = f"https://cdn.test:{self.cdn.port}/files"
        self.told = []
        self.cache = self.own(Cache())
        self._authority = Authority(self.cache.folder)
        put(folder / settings.CERTIFICATE_FILE, self._authority.certificate)
        self.opening = self.open([self.simple])
        put(self.folder / "simple/big", BIG)

    def own(self, thing):
        return self._stack.enter_context(contextlib.closing(thing))

    def open(self, sources, host="gpu1"):
        """Both ends of a tunnel, as one call has them."""
        proxy = Proxy(TOKEN, Admission(sources), self.cache, self._authority, host, self.told.append)
        here = Tunnel(lambda frame: there.receive(frame), lambda port: proxy.connect())
        there = Tunnel(here.receive)

        class Carry(socketserver.BaseRequestHandler):
            def handle(self):
                there.carry(socket.socket(fileno=self.request.detach()))

        server = self.own(Server(("127.0.0.1", 0), Carry))
        return settings.Opening(server.port, TOKEN, str(self.folder.parent), -1, 0)

    def get(self, url, opening=None, method="GET", **more):
        opening = opening or self.opening
        with requests.Session() as session:
            session.trust_env = False
            request = session.prepare_request(requests.Request(method, url, **more))
            request.url = url  # as it is written, with any dots
            proxies = dict.fromkeys(("http", "https"), opening.proxy)
            return session.send(request, proxies=proxies, verify=opening.certificate, timeout=20)

    def status(self, url, opening=None, **more):
        try:
            return self.get(url, opening, **more).status_code
        except requests.exceptions.ProxyError as error:
            return int(str(error).partition("Tunnel connection failed: ")[2][:3])


@pytest.fixture
def web(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    resolve = socket.getaddrinfo

    def only_the_test_names(host, *more, **keywords):
        assert host in ("index.test", "cdn.test", "other.test", "127.0.0.1"), host
        return resolve("127.0.0.1", *more, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_test_names)
    with contextlib.ExitStack() as stack:
        made = Web(tmp_path, stack)
        made.is_own = upstream.is_this_machines_own
        monkeypatch.setattr(upstream, "is_this_machines_own", lambda address: False)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", made.authority)
        yield made


def test_only_the_credential_opens_the_relay(web):
    plain = web.own(Mirror(("127.0.0.1", 0), web.folder))
    urls = (f"{web.simple}/big", f"http://index.test:{plain.port}/simple/big")
    opening = web.open(urls)
    assert [web.status(url, opening._replace(token="guess")) for url in urls] == [407, 407]
    for request in (f"GET {urls[1]}", f"CONNECT index.test:{web.index.port}"):
        with socket.create_connection(("127.0.0.1", opening.port)) as link:
            link.sendall(f"{request} HTTP/1.1\r\n\r\n".encode())
            assert link.recv(12) == b"HTTP/1.1 407"
    assert web.index.requests == plain.requests == []
    assert [web.get(url, opening).content == BIG for url in urls] == [True, True]


def test_any_other_address_is_refused_and_named(web):
    put(web.folder / "secret", "")
    put(web.folder / "simpler", "")
    others = [
        f"{web.files}/big",
        *(
            web.simple + path
            for path in ("r", "/%2e%2e/secret", "/..%2fsecret", "/%252e%252e/secret", "/..;/secret")
        ),
        web.simple.replace("simple", "secret"),
        f"{web.simple}/big".replace("https", "http"),
        f"https://index.test:{web.cdn.port}/simple/big",
    ]
    assert [web.status(url) for url in others] == [403] * len(others)
    assert web.status(f"{web.simple}/big", method="POST") == 501
    assert web.index.requests == web.cdn.requests == []
    assert f"refused https://cdn.test:{web.cdn.port}" in web.told[0]


def test_a_sources_links_are_admitted_and_theirs_are_not(web):
    put(web.folder / "simple/a/index.html", f'<a href="{web.files}/a.html#sha256=0">a</a>')
    put(web.folder / "simple/b.json", json.dumps({"files": [{"url": "../files/b%2B1.whl"}]}))
    put(web.folder / "files/a.html", '<a href="further">more</a>')
    for name in ("further", "b+1.whl", "b+1.whl.metadata"):
        put(web.folder / "files" / name, "")
    linked = [f"{web.files}/a.html", web.simple.replace("simple", "files/b+1.whl.metadata")]
    assert [web.status(url) for url in linked] == [403, 403]
    assert web.get(f"{web.simple}/a").url == f"{web.simple}/a/", "where its relative links start"
    web.get(f"{web.simple}/b.json")
    assert [web.status(url) for url in (*linked, f"{web.files}/further")] == [200, 200, 403]
    assert web.status(linked[0], web.open([web.simple])) == 403, "another call has not seen that page"


def test_a_login_reaches_only_its_own_server_and_its_files_only_those_who_have_it(web, tmp_path):
    put(tmp_path / ".netrc", "default login controller password private\n")
    put(web.folder / "files/big", BIG)
    web.index.redirect = lambda path: f"{web.files}/big"
    assert web.get(f"{web.simple}/moved", auth=("me", "secret")).content == BIG
    web.get(f"{web.simple}/moved")
    assert [login for _, login in web.index.requests] == [
        f"Basic {base64.b64encode(b'me:secret').decode()}",
        None,
    ]
    assert [login for _, login in web.cdn.requests] == [None, None]


def test_the_controller_verifies_tls_and_follows_no_redirect_to_plain_http(web, monkeypatch):
    url = f"https://other.test:{web.index.port}/simple/big"
    assert web.status(url, web.open([url])) == 502 and "TLS with other.test failed" in web.told[-1]
    plain = web.own(Mirror(("127.0.0.1", 0), web.folder))
    web.index.redirect = lambda path: f"http://cdn.test:{plain.port}/simple/big"
    assert web.status(f"{web.simple}/big") == 502 and "HTTPS to HTTP" in web.told[-1] and not plain.requests
    web.index.redirect = lambda path: None
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    assert web.status(f"{web.simple}/big") == 502 and "TLS with index.test failed" in web.told[-1]
    assert web.index.sent == []


def test_a_host_cannot_reach_the_controllers_own_loopback(web, monkeypatch):
    monkeypatch.setattr(upstream, "is_this_machines_own", web.is_own)
    assert web.status(f"{web.simple}/big") == 502 and "loopback" in web.told[-1] and not web.index.requests
    addresses = ("::ffff:127.0.0.1", "0.0.0.0", "fe80::1%eth0", "192.0.2.1", "10.0.0.1")
    assert list(map(web.is_own, addresses)) == [True, True, True, False, False]


def test_the_controllers_own_proxy_is_used(web, monkeypatch):
    proxy = web.own(Mirror(("127.0.0.1", 0), web.folder))
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
    url = f"http://index.test:{web.index.port}/simple/big"
    assert web.get(url, web.open([url])).content == BIG and proxy.requests == [(url, None)]


@pytest.mark.parametrize("has_lengths", [True, False])
def test_five_hosts_that_ask_at_once_share_one_download_which_is_on_disk(web, has_lengths):
    web.index.has_lengths = has_lengths
    web.index.stall_in("big")
    asked, get = threading.Semaphore(0), web.cache.get
    web.cache.get = lambda *arguments: (asked.release(), get(*arguments))[1]
    with ThreadPoolExecutor(5) as pool:
        openings = [web.open([web.simple], f"node{number}") for number in range(5)]
        answers = pool.map(partial(web.get, f"{web.simple}/big"), openings)
        assert all(asked.acquire(timeout=20) for _ in range(5))
        web.index.resumed.set()
        assert [answer.content == BIG for answer in answers] == [True] * 5
    assert web.get(f"{web.simple}/big").content == BIG and web.index.sent == ["/simple/big"]
    assert [file.stat().st_size for file in web.cache.folder.iterdir()] == [len(BIG)]
    web.cache.close()
    assert not web.cache.folder.exists()


def test_a_file_that_its_source_breaks_off_is_never_passed_as_whole_or_kept(web):
    web.index.stall_in("big")
    web.index.breaks_off = True
    web.index.resumed.set()
    with contextlib.suppress(requests.exceptions.ChunkedEncodingError):
        assert web.status(f"{web.simple}/big") == 502
    wait_until(lambda: web.told, seconds=5)
    assert "broke off" in web.told[-1] and web.get(f"{web.simple}/big").content == BIG


def test_a_download_is_resumed_only_if_the_file_is_the_same(web):
    url = f"{web.simple}/big"
    version = web.get(url, method="HEAD").headers["Last-Modified"]
    assert web.get(url, headers={"Range": "bytes=1000-", "If-Range": version}).content == BIG[1000:]
    assert web.get(url, headers={"Range": "bytes=5-9"}).content == BIG[5:10]
    assert web.get(url, headers={"Range": "bytes=1000-", "If-Range": "other"}).content == BIG
    assert web.status(f"{web.simple}/absent") == 404 and len(web.index.sent) == 1


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_an_installer_gets_a_wheel_from_the_indexs_other_server(web, tmp_path, monkeypatch, installer):
    name = publish_thing(web)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(settings, "opening", web.opening)
    program = [find_uv_bin(), "pip"] if installer == "uv" else [sys.executable, "-m", "pip"]
    argv = [
        *program,
        "install",
        "--no-cache-dir",
        f"--target={tmp_path}/site",
        f"--index-url={web.simple}",
        "thing",
    ]
    environment = {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "UV_PYTHON": sys.executable}
    environment |= {"UV_SYSTEM_CERTS": "1", **settings.variables()}
    done = subprocess.run(argv, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and (tmp_path / "site/data").read_bytes() == BIG, done.stderr
    assert (web.cdn.sent, web.told) == ([f"/files/{name}"], [])


@pytest.mark.slow
def test_the_agent_downloads_through_a_call_and_leaves_nothing(web, tmp_path, monkeypatch):
    put(web.folder / "simple/thing/index.html", '<a href="thing-1.whl">thing</a>')
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    told = []
    host, relay = Host("here", LocalTransport(), say=told.append), web.own(Relay())
    network = {"proxies": {"no_proxy": "index.test"}, "cert": "/absent"}
    listing = call(agent.sections.index.files, page=f"{web.simple}/thing/", network=network)
    assert relay.call(host, listing, [web.simple], limit=30) == {"names": ["thing-1.whl"]}
    with pytest.raises(AgentError, match="403"):
        relay.call(host, listing, [web.files], limit=30)
    assert len(told) == 1 and "not among the plan's sources" in told[0] and not os.listdir(tmp_path / "tmp")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed")
def test_micromamba_gets_a_package(web, tmp_path, monkeypatch):
    about = {"name": "thing", "version": "1", "build": "0", "build_number": 0, "depends": []}
    for path, text in {"info/index.json": json.dumps(about), "info/files": "data\n", "data": "x"}.items():
        put(tmp_path / "package" / path, text)
    put(web.folder / "simple/noarch/repodata.json", json.dumps({"packages": {"thing-1-0.tar.bz2": about}}))
    run(
        "tar",
        "-cjf",
        web.folder / "simple/noarch/thing-1-0.tar.bz2",
        "info",
        "data",
        cwd=tmp_path / "package",
    )
    monkeypatch.setattr(settings, "opening", web.opening)
    argv = [shutil.which("micromamba"), "create", "--yes", "--no-rc", f"--prefix={tmp_path}/env"]
    argv += ["--override-channels", "--channel", web.simple, "thing"]
    run(
        *argv,
        env={"HOME": str(tmp_path), "MAMBA_ROOT_PREFIX": str(tmp_path / "root"), **settings.variables()},
    )
    assert (tmp_path / "env/data").read_text() == "x" and web.told == []


@pytest.mark.slow
def test_uv_asks_for_its_pythons_where_the_plan_says(web, tmp_path, monkeypatch):
    """Nothing is fetched: the cache only notes what was admitted."""
    asked = []
    web.cache.get = lambda url, *more: (
        asked.append(url) or SimpleNamespace(error=None, status=404, headers={}, moved_to=None)
    )
    monkeypatch.setattr(settings, "opening", web.open(PYTHON_BUILDS))
    argv = [find_uv_bin(), "--no-config", "venv", "--managed-python", "--python=3.12", tmp_path / "env"]
    subprocess.run(argv, env={"HOME": str(tmp_path), **settings.variables()}, capture_output=True)
    assert any("cpython-3.12" in url for url in asked) and web.told == []


@pytest.fixture
def opened(web, monkeypatch):
    """Gives the agent an opening to `web`, with the files that a call would write."""

    def open_to(*sources):
        opening = web.open(sources)
        with open(opening.certificate) as file:
            port.write_files(opening, file.read())
        monkeypatch.setattr(settings, "opening", opening)

    return open_to


def publish_thing(web):
    wheel(web.folder / "files", "thing", "1.0", {"thing.py": "", "data": BIG})
    (name,) = os.listdir(web.folder / "files")
    put(web.folder / "simple/thing/index.html", f'<a href="{web.files}/{name}">{name}</a>')
    return name


@pytest.mark.slow
@pytest.mark.parametrize("is_named", [False, True])
def test_pip_keeps_its_settings_but_has_no_proxy_option(web, opened, tmp_path, monkeypatch, is_named):
    """pip would put that option in a child's arguments, and would apply it to the host's loopback too."""
    file = tmp_path / ("named.conf" if is_named else ".config/pip/pip.conf")
    unused = web.own(Mirror(("127.0.0.1", 0), web.folder))
    own = f"http://127.0.0.1:{unused.port}"
    put(file, f"[global]\nproxy = {own}\nretries = 7\n")
    put(tmp_path / "etc/pip/pip.conf", f"[install]\nproxy = {own}\n")
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "etc"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PIP_PROXY", own)
    if is_named:
        monkeypatch.setenv("PIP_CONFIG_FILE", str(file))
    opened(web.simple)
    show = "from pip._internal.commands import create_command as c; o = c('install').parse_args([])[0]"
    show += "; print(o.proxy or None, o.retries)"
    assert run(sys.executable, "-c", show, env={**os.environ, **settings.variables()}).split() == [
        "None",
        "7",
    ]
    assert os.stat(settings.variables()["PIP_CONFIG_FILE"]).st_mode & 0o077 == 0


@pytest.mark.slow
@pytest.mark.parametrize(("is_named", "retries"), [(False, "3"), (True, "7")])
def test_pip_ranks_an_environments_settings_as_it_does_without_the_relay(
    web, opened, tmp_path, monkeypatch, is_named, retries
):
    file = tmp_path / ("named.conf" if is_named else ".config/pip/pip.conf")
    put(file, "[global]\nretries = 7\nno_cache_dir = true\n")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    if is_named:
        monkeypatch.setenv("PIP_CONFIG_FILE", str(file))
    venv.create(tmp_path / "env", symlinks=True)
    put(tmp_path / "env/pip.conf", "[global]\nretries = 3\nno-cache-dir = true\n")
    monkeypatch.setenv("PYTHONPATH", sysconfig.get_path("purelib"))
    show = "from pip._internal.commands import create_command as c; print(c('install').parse_args([])[0].retries)"
    argv = (tmp_path / "env/bin/python", "-c", show)
    assert run(*argv).strip() == retries

    opened(web.simple)
    pip_config.include_environment(str(tmp_path / "env"))
    assert run(*argv, env={**os.environ, **settings.variables()}).strip() == retries
    merged = Path(settings.variables()["PIP_CONFIG_FILE"]).read_text()
    assert merged.replace("_", "-").count("no-cache-dir") == 1, "pip 26.3 refuses a key in two spellings"


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("a.json", '{"files": [{"url": "FILES/a\\u002B1.whl"}, {"url": null}]}'),
        ("a.html", '<head><base href="FILES/"></head><a href="a%2B1.whl">a</a>'),
        ("a.html", '<a data-requires-python=">=3.8" href="FILES/a&#43;1.whl">a</a><a href><![x]>'),
    ],
)
def test_links_are_read_as_an_installer_reads_them(web, name, page):
    put(web.folder / "simple" / name, page.replace("FILES", web.files))
    put(web.folder / "files/a+1.whl", "")
    assert [web.status(f"{web.simple}/{name}"), web.status(f"{web.files}/a+1.whl")] == [200, 200]


@pytest.fixture
def uv_install(tmp_path, monkeypatch):
    """Runs uv as the agent does, with one cache, and into a new folder each time."""
    monkeypatch.setattr(uv, "_program", lambda version: find_uv_bin())

    def install(index, *arguments, **env):
        target = tempfile.mkdtemp(dir=tmp_path)
        argv = ["pip", "install", f"--python={sys.executable}", f"--target={target}", *arguments]
        uv.run("0", argv, {"UV_DEFAULT_INDEX": index, "UV_SYSTEM_CERTS": "1", "UV_HTTP_RETRIES": "0", **env})

    return install


@pytest.mark.slow
def test_a_page_in_uvs_own_cache_does_not_hide_its_links(web, opened, uv_install):
    publish_thing(web)
    direct = web.own(Site(("127.0.0.1", 0), lambda: [web.folder]))
    direct.more_headers = {"Cache-Control": "max-age=600, public"}
    index = f"http://index.test:{direct.port}/simple"
    closed = web.own(Server(("127.0.0.1", 0), socketserver.BaseRequestHandler))
    with pytest.raises(Failure, match=r"cdn\.test"):
        uv_install(
            index,
            "thing",
            http_proxy=f"http://127.0.0.1:{direct.port}",
            https_proxy=f"http://127.0.0.1:{closed.port}",
        )
    opened(index)
    uv_install(index, "thing")
    assert web.told == []


def test_a_host_that_asks_again_gets_a_file_afresh_and_the_fleet_shares_that(web):
    """Without a length, a file that breaks off looks whole, until the host checks its hash."""
    os.utime(web.folder / "simple/big", (1, 1))
    web.index.has_lengths, web.index.breaks_off = False, True
    web.index.stall_in("big")
    web.index.resumed.set()
    for size in (len(BIG) // 2, len(BIG)):
        for host in ("gpu1", "gpu2"):
            assert len(web.get(f"{web.simple}/big", web.open([web.simple], host)).content) == size
    assert len(web.index.sent) == 2


@pytest.mark.parametrize("name", ["Release", "index.html"])
def test_a_source_sends_a_file_again_only_if_it_has_changed(web, name):
    url, file = f"{web.simple}/{name}", web.folder / "simple" / name
    for moment, text in enumerate(("in mid-sync", "whole"), 1):
        put(file, text)
        os.utime(file, (moment, moment))
        assert [web.get(url).text for _ in range(3)] == [text] * 3
    assert len(web.index.sent) == 2


def test_a_page_that_arrives_slowly_is_not_taken_for_silence(web, opened, monkeypatch):
    """The relay holds a page back until it is whole, and has its own limit on a silent source."""
    monkeypatch.setenv("no_proxy", "")  # the agent sets it
    publish_thing(web)
    opened(web.simple)
    web.index.stall_in("thing")
    threading.Timer(0.6, web.index.resumed.set).start()
    assert len(index_files(f"{web.simple}/thing/", {}, timeout=0.2, attempts=1)) == 1


def test_a_question_to_an_index_has_more_time_through_the_relay():
    limits = []

    def note(host, request, sources, limit):
        limits.extend([request.args["sections"]["torch_index"]["limit"], limit])
        return {}

    section = Section(
        call(agent.sections.index.torch_files, index="https://index.test", network={}), limit=10
    )
    survey = SimpleNamespace(_host=None, sections={})
    Survey._ask_indexes_through(survey, SimpleNamespace(call=note), {"torch_index": section})
    assert upstream.SILENCE_SECONDS < limits[0] < limits[1]


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/usr/lib/apt/apt-helper"), reason="apt is not installed")
def test_apt_trusts_the_relay_though_it_has_an_authority_for_that_server(web, opened, tmp_path):
    own = f'Dir "{tmp_path}"; APT::Sandbox::User "root"; Acquire::Retries "0";\n'
    put(tmp_path / "own.conf", f'{own}Acquire::https::index.test::CaInfo "{web.authority}";\n')
    opened(web.simple)
    argv = ["/usr/lib/apt/apt-helper", *settings.apt_options(), "download-file", f"{web.simple}/big"]
    run(*argv, tmp_path / "got", env={"APT_CONFIG": str(tmp_path / "own.conf"), **settings.variables()})
    assert (tmp_path / "got").read_bytes() == BIG


def test_a_redirects_target_that_wants_a_login_gets_the_hosts_own(web, tmp_path, opened, monkeypatch):
    monkeypatch.setenv("no_proxy", "")  # the agent sets it
    put(web.folder / "files/big", BIG)
    web.index.redirect = lambda path: f"{web.files}/big"
    web.cdn.wants_login = True
    opened(web.simple)
    refused = web.get(f"{web.simple}/moved")
    assert (refused.status_code, refused.url) == (401, f"{web.files}/big")
    put(tmp_path / ".netrc", "machine cdn.test login me password own\n")
    assert fetch(f"{web.simple}/moved", {}) == BIG
    assert {login for _, login in web.index.requests} == {None}


@pytest.mark.slow
def test_only_a_wheel_that_is_installed_is_fetched_whole(web, opened, uv_install):
    """uv reads the metadata of versions that it then rejects, and later asks if its own copy is current."""
    wheel(web.folder / "files", "thing", "1.0", {"data": BIG})
    wheel(web.folder / "files", "thing", "2.0", {"data": BIG}, ["thing<2"])
    names = sorted(os.listdir(web.folder / "files"))
    put(web.folder / "simple/thing/index.html", "".join(f'<a href="{web.files}/{n}">{n}</a>' for n in names))
    web.cdn.has_ranges = True
    for _ in range(2):
        web.cache = web.own(Cache())
        opened(web.simple)
        uv_install(web.simple, "thing")
        assert (web.cdn.sent, web.told) == ([f"/files/{names[0]}"], [])


@pytest.mark.parametrize("has_ranges", [True, False])
def test_hosts_that_want_different_parts_of_a_wheel_at_once_each_get_their_own(web, has_ranges):
    put(web.folder / "simple/a.whl", BIG)
    web.index.has_ranges = has_ranges
    asked = {"bytes=0-9": BIG[:10], "bytes=5-9": BIG[5:10], "bytes=7-": BIG[7:], "": BIG}

    def get(part):
        opening = web.open([web.simple], host=part)
        return web.get(f"{web.simple}/a.whl", opening, headers={"Range": part or None}).content

    with ThreadPoolExecutor(4) as pool:
        assert [got == asked[part] for part, got in zip(asked, pool.map(get, asked), strict=True)] == [
            True
        ] * 4
    assert web.index.sent == ["/simple/a.whl"]
