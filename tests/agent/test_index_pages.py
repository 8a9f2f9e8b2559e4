"""The agent finds the same files on an index's page as pip does."""

import contextlib
import subprocess
from urllib.parse import unquote

import pytest
from pip._internal.index.collector import IndexContent, parse_links
from uv import find_uv_bin

from gpuboot.agent.web import index_files
from tests.lab.network import Mirror
from tests.lab.tools import put
from tests.lab.wheels import wheel


@pytest.mark.parametrize(
    "page",
    [
        '<a href="../files/a%2B1.whl#sha256=00">a</a>',
        '<head><base href="https://cdn.test/files/"></head><a href="a.whl">a</a>',
        '<a data-requires-python=">=3.8" href="a&#43;1.whl">a</a>',
        "<A HREF=a.whl>a</A><a href = 'b.whl'>b</a>",
        '<a data-href="other.whl" href="a.whl">a</a><!-- <a href="withdrawn.whl"> -->',
    ],
)
def test_a_page_gives_the_files_that_pip_finds(tmp_path, monkeypatch, page):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    put(tmp_path / "a/index.html", page)
    with contextlib.closing(Mirror(("127.0.0.1", 0), tmp_path)) as mirror:
        url = f"http://127.0.0.1:{mirror.port}/a/"
        found = index_files(url, {})
    links = parse_links(IndexContent(page.encode(), "text/html", "utf-8", url, cache_link_parsing=False))
    assert {name: unquote(url) for name, url in found.items()} == {
        link.filename: unquote(link.url) for link in links
    }
    assert found


@pytest.mark.slow
@pytest.mark.parametrize("declaration", ["<![foo]>", "<![]>", "<![[x]>", "<![if IE]>"])
def test_a_malformed_declaration_hides_no_file_that_uv_finds(tmp_path, monkeypatch, declaration):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    wheel(tmp_path / "a", "a", "1", {"a.py": ""})
    name = "a-1-py3-none-any.whl"
    put(tmp_path / "a/index.html", f'<html>{declaration}<a href="{name}">a</a></html>')
    with contextlib.closing(Mirror(("127.0.0.1", 0), tmp_path)) as mirror:
        index = f"http://127.0.0.1:{mirror.port}"
        resolve = [find_uv_bin(), "pip", "compile", "--no-config", "--no-cache", "--index-url", index, "-"]
        by_uv = subprocess.run(resolve, input="a", capture_output=True, text=True, timeout=60)
        assert "a==1" in by_uv.stdout, by_uv.stderr
        assert list(index_files(f"{index}/a/", {})) == [name]
