"""What must hold whether Paramiko or OpenSSH makes the connection, and where one hands over to the other."""

import contextlib
import os
import re
import signal
from pathlib import Path

import pytest

from gpuboot.hosts.transport import credentials
from gpuboot.hosts.transport.openssh import transport as openssh
from gpuboot.model.errors import LoginRefused, Unreachable, UsageError
from tests.hosts.servers import PASSWORD, go_server, openssh_with_passwords
from tests.hosts.test_logins import start_master
from tests.lab.tools import put, run
from tests.loopback import Person
from tests.support import wait_until

pytestmark = pytest.mark.slow
either = pytest.mark.parametrize("client", ["auto", "openssh"])


class Listener(Person):
    def __init__(self, *answers, when_told=lambda: None):
        super().__init__(*answers)
        self.heard, self._when_told = [], when_told

    def say(self, text):
        self.heard.append(text)
        self._when_told()


def attempts(ssh):
    return (ssh.folder / "attempts").read_text().splitlines()


def processes_naming(path):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str(path) in (process / "cmdline").read_text(errors="replace"):
                found.append(process.name)
    return found


@either
@pytest.mark.parametrize("settings", ["", "PKCS11Provider /absent.so"], ids=["plain", "handing over"])
def test_a_refused_password_is_never_sent_again(ssh, client, settings):
    put(ssh.folder / "answer", PASSWORD)
    both_ways = ("-dialogue=Password: ", f"-answer={ssh.folder}/answer", f"-password={PASSWORD}")
    ssh.configure(go_server(ssh, *both_ways), settings)
    with pytest.raises(LoginRefused, match="password"):
        ssh.connect(ssh=client, ssh_password="wrong")
    with pytest.raises(LoginRefused, match="--ssh-password-file"):
        ssh.connect(ssh=client)
    assert attempts(ssh) == ["wrong"]


@either
def test_a_password_is_remembered_for_reconnecting(ssh, client):
    ssh.configure(go_server(ssh, f"-password={PASSWORD}"))
    person = Person("typo", PASSWORD)
    ssh.connect(operator=person, ssh=client).reconnect(10)
    assert len(person.questions) == 2 and attempts(ssh) == ["typo", PASSWORD, PASSWORD]


@either
def test_a_one_time_password_is_asked_for_in_the_servers_words_each_time(ssh, client):
    put(ssh.folder / "answer", "111111")
    ssh.configure(
        go_server(ssh, "-dialogue=One-time password (OATH) for `me': ", f"-answer={ssh.folder}/answer")
    )
    person = Listener("111111", "222222")
    host = ssh.connect(operator=person, ssh=client, ssh_password="not a code")
    put(ssh.folder / "answer", "222222")
    host.reconnect(10)
    assert attempts(ssh) == ["111111", "222222"]
    assert all("One-time password (OATH)" in question for question in person.questions)
    assert "box: Have your token ready." in person.heard


@either
def test_a_jump_host_never_gets_the_password_file(ssh, client):
    jump = go_server(ssh, f"-password={PASSWORD}")
    ssh.configure(ssh.serve(), f"Host jump\n Port {jump}\nHost box\n ProxyJump jump")
    with pytest.raises(LoginRefused):
        ssh.connect(ssh=client, ssh_password=PASSWORD)
    assert not (ssh.folder / "attempts").exists()


def test_openssh_sends_the_password_file_through_a_jump_host(ssh):
    port = openssh_with_passwords(ssh, "AuthenticationMethods=password")
    ssh.configure(port, f"Host jump\n Port {ssh.serve()}\nHost box\n ProxyJump jump")
    assert ssh.works(ssh="openssh", ssh_password=PASSWORD)


@either
def test_a_banner_is_shown_while_the_server_waits_for_it_to_be_followed(ssh, client):
    approval = ssh.folder / "approved"
    ssh.configure(go_server(ssh, f"-approval={approval}"))
    person = Listener(when_told=approval.touch)
    assert ssh.works(operator=person, ssh=client)
    assert person.heard == [f"box: Visit {approval}"]


@either
def test_what_a_proxy_command_asks_for_is_shown_while_it_waits(ssh, client):
    done = ssh.folder / "done"
    waiting = f'echo "Open your browser" >&2; until [ -e {done} ]; do sleep 0.05; done'
    put(ssh.folder / "proxy", f'{waiting}; exec ssh -F {ssh.config} -W "$1" jump')
    ssh.configure(ssh.serve(), f"Host box\n ProxyCommand sh {ssh.folder}/proxy %h:%p")
    person = Listener(when_told=done.touch)
    assert ssh.works(operator=person, ssh=client) and person.heard == ["box: Open your browser"]


@either
def test_a_fleet_is_shown_a_banner_once(ssh, client, monkeypatch):
    monkeypatch.setattr(credentials, "_shown", set())
    put(ssh.folder / "banner", "Authorised use only\n")
    ssh.configure(ssh.serve(f"Banner={ssh.folder}/banner"))
    person = Listener()
    assert ssh.works(operator=person, ssh=client) and ssh.works("other", operator=person, ssh=client)
    assert person.heard == ["box: Authorised use only"]


@either
@pytest.mark.parametrize("settings", ["", "StrictHostKeyChecking no"])
def test_a_changed_host_key_is_refused_and_no_other_way_is_tried(ssh, client, settings):
    port = ssh.serve("LogLevel=VERBOSE", known=False)
    put(ssh.known_hosts, f"[127.0.0.1]:{port} {ssh.public(ssh.key)}\n")
    ssh.configure(port, settings)
    with pytest.raises(LoginRefused, match="has changed"):
        ssh.connect(ssh=client)
    assert (ssh.folder / f"sshd-{port}.log").read_text().count("Connection from") == 1


def test_openssh_asks_about_an_unknown_key_as_gpuboot_does(ssh):
    ssh.configure(ssh.serve(known=False))
    with pytest.raises(LoginRefused, match="--accept-new-host-key"):
        ssh.connect(ssh="openssh")
    with pytest.raises(LoginRefused, match="not accepted"):
        ssh.connect(operator=Person(False), ssh="openssh")
    agreeing = Person(True)
    assert ssh.works(operator=agreeing, ssh="openssh") and ssh.openssh_connects()
    assert run("ssh-keygen", "-lf", ssh.host_key).split()[1] in agreeing.questions[0]


def test_when_both_fail_the_message_has_what_was_offered_and_tried(ssh):
    ssh.authorize(ssh.host_key)
    ssh.configure(ssh.serve())
    with pytest.raises(LoginRefused) as raised:
        ssh.connect()
    assert f"({ssh.key}; the server accepts publickey)" in raised.value.message
    assert "OpenSSH" in raised.value.evidence
    ssh.configure(ssh.serve("Ciphers=aes128-cbc"))
    with pytest.raises(LoginRefused, match="Their offer: aes128-cbc"):
        ssh.connect()


def test_without_openssh_the_missing_feature_is_named(ssh, monkeypatch):
    ssh.configure(ssh.serve("Ciphers=chacha20-poly1305@openssh.com"))
    with pytest.raises(LoginRefused, match=r"algorithms.*--ssh openssh"):
        ssh.connect(ssh="builtin")
    ssh.configure(ssh.serve(), "ProxyUseFdpass yes")
    monkeypatch.setenv("PATH", str(ssh.folder))
    with pytest.raises(LoginRefused, match=r"ProxyUseFdpass.*not installed"):
        ssh.connect()
    with pytest.raises(UsageError, match="not installed"):
        ssh.connect(ssh="openssh")


def test_set_env_and_address_family_apply_unless_the_built_in_client_is_chosen(ssh):
    port = ssh.serve("AcceptEnv=TEAM")
    ssh.configure(port, "SetEnv TEAM=vision")
    assert ssh.connect().run(["sh", "-c", '[ "$TEAM" = vision ]'], limit=30, receive=print) == 0
    ssh.configure(port, "AddressFamily inet6")
    with pytest.raises(Unreachable):
        ssh.connect()
    assert ssh.connect(ssh="builtin")


def test_the_users_master_is_used_and_never_closed(ssh):
    port, _ = start_master(ssh)
    host = ssh.connect()
    host.reconnect(10)
    host.transport.close()
    run("ssh", "-F", ssh.config, "-O", "check", "box")
    assert (ssh.folder / f"sshd-{port}.log").read_text().count("Accepted") == 1


def test_a_master_that_hangs_is_passed_over_and_left(ssh, monkeypatch):
    start_master(ssh)
    host = ssh.connect()
    master = int(re.search(r"pid=(\d+)", run("sh", "-c", f"ssh -F {ssh.config} -O check box 2>&1"))[1])
    monkeypatch.setattr(openssh, "_SECONDS_FOR_A_MASTER", 0.3)
    os.kill(master, signal.SIGSTOP)
    try:
        host.reconnect(10)
        assert host.run(["true"], limit=30, receive=print) == 0
    finally:
        os.kill(master, signal.SIGCONT)
    run("ssh", "-F", ssh.config, "-O", "check", "box")


def test_the_users_forwards_and_commands_are_not_started(ssh):
    marker = ssh.folder / "ran"
    settings = "RemoteCommand false\nRequestTTY force\nRemoteForward 1 localhost:1\nExitOnForwardFailure yes"
    ssh.configure(
        ssh.serve("AllowTcpForwarding=no"), f"{settings}\nPermitLocalCommand yes\nLocalCommand touch {marker}"
    )
    assert ssh.works(ssh="openssh") and not marker.exists()


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_ssh_outlives_gpuboot(box, ending, code):
    command = ("--ssh=openssh", "box", "--", "sh", "-c", "echo started; exec sleep 300")
    process = box.start("run", *command, start_new_session=True)
    assert process.stdout.readline() == "started\n" and len(processes_naming(box.server.config)) > 1
    if ending == signal.SIGINT:
        os.killpg(process.pid, ending)  # as a terminal sends it
    else:
        process.kill()
    assert process.wait(30) == code
    wait_until(lambda: not processes_naming(box.server.config))
