"""Servers that allow few sessions on a connection, as hardened ones and a busy ControlMaster do."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpuboot.hosts import sudo
from gpuboot.model.calls import Call
from gpuboot.model.errors import ConnectionLost, LoginRefused, Unreachable
from tests.hosts.test_logins import start_master
from tests.lab.tools import put

pytestmark = pytest.mark.slow
either = pytest.mark.parametrize("client", ["builtin", "openssh"])


@either
def test_calls_side_by_side_take_turns_and_each_runs_once(ssh, client):
    ssh.configure(ssh.serve("MaxSessions=1"))
    host = ssh.connect(ssh=client)

    def note(number):
        argv = ["sh", "-c", f"echo {number} >> {ssh.folder}/ran; sleep 0.2"]
        return host.call(Call("shell.run", {"argv": argv}), limit=30)["code"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(note, range(3))) == [0, 0, 0]
    assert sorted((ssh.folder / "ran").read_text().split()) == ["0", "1", "2"]


@either
def test_an_agent_that_was_started_ahead_gives_up_its_session(ssh, client):
    ssh.configure(ssh.serve("MaxSessions=1"))
    host = ssh.connect(ssh=client)
    host._start_ahead("work.ports.forward")
    host._waiting["work.ports.forward"].line(10)
    assert host.call(Call("shell.run", {"argv": ["true"]}), limit=30)["code"] == 0


@either
def test_a_session_that_never_comes_free_is_named_as_the_cause(ssh, client, monkeypatch):
    monkeypatch.setattr("gpuboot.hosts.host._SECONDS_FOR_A_SESSION", 0.3)
    ssh.configure(ssh.serve("MaxSessions=0"))
    host = ssh.connect(ssh=client)
    with pytest.raises(Unreachable, match="MaxSessions") as raised:
        host.call(Call("shell.run", {"argv": ["true"]}), limit=30)
    assert not isinstance(raised.value, ConnectionLost), "connecting again would not help"
    with pytest.raises(Unreachable, match="MaxSessions"):
        sudo.try_password(host, "unsent")


@either
def test_copy_sync_and_input_need_only_one_session(box, client):
    box.server.configure(box.server.serve("MaxSessions=1"))
    put(Path("app/pyproject.toml"), "")
    put(Path("app/data"), os.urandom(3 << 20))
    flag = f"--ssh={client}"
    assert box("run", flag, "box", "--sync", "-C", "app", "--", "cp", "data", "copied").code == 0
    assert box("copy", flag, "box:app/copied", "back").code == 0
    assert Path("back").read_bytes() == Path("app/data").read_bytes()
    process = box.start("run", flag, "box", "--", "sh", "-c", "cat; exit 7", stdin=subprocess.PIPE)
    assert (process.communicate("typed")[0], process.returncode) == ("typed", 7)


@either
def test_a_ctrl_c_that_has_to_wait_for_a_session_says_so(box, client):
    box.server.configure(box.server.serve("MaxSessions=1"))
    process = box.start("run", f"--ssh={client}", "box", "--", "sh", "-c", "echo running; sleep 20")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    told = process.stderr.readline()
    process.kill()
    process.communicate()
    assert "waiting for a free SSH session" in told


def test_a_full_master_is_named_when_no_new_login_is_possible(ssh):
    start_master(ssh, "box", "MaxSessions=0")
    ssh.key.unlink()
    with pytest.raises(LoginRefused, match="ControlMaster has no free session"):
        ssh.connect()
