import re
import subprocess

import pytest
from pip._internal.commands import create_command

from gpuboot.agent import state
from gpuboot.agent.ops import files, keys
from gpuboot.agent.sections.python import pip
from gpuboot.agent.shell import Failure
from tests.lab.tools import put, run


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "SYSTEM_FOLDER", str(tmp_path / "state"))
    monkeypatch.setenv("HOME", str(tmp_path))


def configure(path, expected="old", validate="true", apply="true", shows="new"):
    confirm = {"argv": ["cat", str(path)], "text": shows, "seconds": 0}
    files.configure(
        str(path), "new", expected, [validate], [apply], confirm, [["touch", f"{path}.recovered"]]
    )


@pytest.mark.parametrize(
    "fault", [{"validate": "false"}, {"apply": "false"}, {"shows": "other"}, {"expected": "older"}]
)
def test_a_file_stays_as_it_was_when_anything_fails(tmp_path, fault):
    path = tmp_path / "etc/daemon.json"
    put(path, "old")
    with pytest.raises(Failure):
        configure(path, **fault)
    assert path.read_text() == "old"
    expected = {path.name}
    if "apply" in fault or "shows" in fault:
        expected.add("daemon.json.recovered")
    assert {file.name for file in path.parent.iterdir()} == expected


def test_a_symbolic_link_and_the_mode_survive(tmp_path):
    put(tmp_path / "real", "old", 0o600)
    (tmp_path / "link").symlink_to("real")
    configure(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.fixture(scope="module")
def gpg(tmp_path_factory):
    home = tmp_path_factory.mktemp("gpg")
    command = ["gpg", "--homedir", str(home), "--batch", "--passphrase", ""]
    for name in ("wanted", "stranger"):
        run(*command, "--quick-generate-key", name, "future-default")
    yield lambda *arguments, **options: subprocess.check_output([*command, *arguments], **options)
    run("gpgconf", "--homedir", home, "--kill", "all")


@pytest.mark.parametrize("flags", [[], ["--armor"]])
def test_only_the_pinned_key_is_taken_as_gpg_reads_it(gpg, flags):
    primary, subkey = re.findall(r"fpr:+(\w+)", gpg("--with-colons", "--list-keys", "wanted").decode())
    both = gpg(*flags, "--export", "stranger") + gpg(*flags, "--export", "wanted")
    assert keys.pinned(both, primary) == gpg("--export", "wanted")
    assert gpg("--dearmor", input=keys.armour(keys.pinned(both, primary))) == gpg("--export", "wanted")
    with pytest.raises(Failure, match="not the pinned"):
        keys.pinned(both, subkey)
    for broken in (b"", b"<html>Sign in</html>", gpg("--export", "wanted")[:-9]):
        with pytest.raises(Failure, match="not an OpenPGP key"):
            keys.pinned(broken, primary)


def test_pips_settings_in_pips_order(tmp_path, monkeypatch):
    put(
        tmp_path / "named.conf",
        "[global]\nindex_url = https://a/%41\nproxy = p\n[install]\nproxy = q\ncert = c\n",
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "named.conf"))
    monkeypatch.setenv("PIP_CERT", "from-environment")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.setenv("PIP_CONSTRAINT", "/hosts.txt /env/gpuboot-constraints.txt")
    assert list(pip()["constraints"]) == ["/hosts.txt"]
    settings = pip()["settings"]
    assert [settings[key] for key in ("index-url", "proxy", "cert")] == [
        "https://a/%41",
        "q",
        "from-environment",
    ]


def test_the_last_pip_file_wins_however_each_spells_the_key(tmp_path, monkeypatch):
    put(tmp_path / "first/pip/pip.conf", "[global]\nfind_links = first\n")
    put(tmp_path / "second/pip/pip.conf", "[global]\nfind-links = second\n")
    put(tmp_path / "named.conf", "[global]\nfind_links = last\n")
    monkeypatch.setenv("XDG_CONFIG_DIRS", f"{tmp_path}/first:{tmp_path}/second")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "named.conf"))
    for name in ("PIP_FIND_LINKS", "UV_FIND_LINKS"):
        monkeypatch.delenv(name, raising=False)
    by_pip = create_command("install").parse_args([])[0].find_links
    assert [pip()["settings"]["find-links"]] == by_pip == ["last"]


def test_backups_never_collide(tmp_path):
    path = tmp_path / "etc/a.conf"
    for number in range(6):
        files.write(str(path), str(number))
    assert sorted(backup.read_text() for backup in tmp_path.glob("*/backups/*")) == list("01234")
