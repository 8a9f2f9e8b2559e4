"""If `ssh HOST` works, gpuboot works. Most of these are things that Fabric alone gets wrong."""

import contextlib
import socket
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from gpuboot.hosts import host as host_module
from gpuboot.hosts.exchange import AgentError
from gpuboot.model.calls import Call
from gpuboot.model.errors import ConnectionLost, LoginRefused, Unreachable, UsageError
from tests.lab.network import Relay
from tests.lab.tools import run
from tests.support import gpuboot, wait_until

pytestmark = pytest.mark.slow

NETCAT = """
import os, select, socket, sys
assert sys.argv[3:] == ["box", "by a shell"]
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
while ready := select.select([0, link], [], [])[0]:
    data = os.read(0 if 0 in ready else link.fileno(), 65536) or sys.exit()
    if 0 in ready:
        link.sendall(data)
    else:
        os.write(1, data)
"""


@pytest.mark.parametrize(
    "text",
    [
        "Match final all\n Compression no",
        "Host box\n ProxyJump none\n ForwardAgent /some/path",
        "Host box\n ControlMaster auto\n ServerAliveInterval 5\n RequestTTY force",
        'Match exec "false"\n Port 1',
    ],
)
def test_ssh_config_that_trips_fabric(ssh, text):
    ssh.configure(ssh.serve(), text)
    assert ssh.openssh_connects() and ssh.works()


@pytest.mark.parametrize("criterion", ["tagged other", "localnetwork 192.0.2.0/24"])
def test_newer_match_criteria_are_never_taken_as_true(ssh, criterion):
    ssh.configure(ssh.serve(), f"Match {criterion}\n Port 1")
    if ssh.openssh_connects():
        assert ssh.works()
    else:  # an OpenSSH before 9.4
        with pytest.raises(UsageError, match="ssh rejects"):
            ssh.connect()


def test_include_and_what_happens_without_openssh(ssh, monkeypatch):
    port = ssh.serve()
    (ssh.folder / "included").write_text(f"Host box\n Port {port}\n")
    ssh.configure(1, f"Include {ssh.folder}/included")
    assert ssh.works()
    monkeypatch.setenv("PATH", str(ssh.folder))
    with pytest.raises(UsageError, match="uses Include"):
        ssh.connect()
    ssh.configure(port)
    assert ssh.works()


def test_flags_and_a_pasted_command_override_the_config(ssh):
    port = ssh.serve()
    key = ssh.key.rename(ssh.folder / "my key")
    ssh.configure(1, key=False)
    assert ssh.works(port=port, identity=(str(key),))
    assert ssh.works(f"ssh -p {port} box -i '{key}'")


def test_a_jump_chain_is_dialled_first_to_last(ssh):
    target = ssh.serve()
    second = ssh.serve(f"PermitOpen=127.0.0.1:{target}")
    first = ssh.serve(f"PermitOpen=127.0.0.1:{second}")
    ssh.configure(target, f"Host box\n ProxyJump one:{first},two:{second}")
    assert ssh.openssh_connects() and ssh.works()

    ssh.known_hosts.write_text(
        ssh.known_hosts.read_text().replace(
            f":{second} {ssh.public(ssh.host_key)}", f":{second} {ssh.public(ssh.key)}"
        )
    )
    with pytest.raises(LoginRefused, match=f"{second} has changed"):
        ssh.connect()


def test_a_proxy_command_gets_its_tokens_and_a_shell(ssh):
    (ssh.folder / "netcat.py").write_text(NETCAT)
    ssh.configure(
        ssh.serve(), f'ProxyCommand {sys.executable} {ssh.folder}/netcat.py %h %p %n "$(echo by a shell)"'
    )
    assert ssh.works()


def test_a_proxy_command_that_exits_is_quoted(ssh):
    ssh.configure(1, "ProxyCommand sh -c 'echo token expired >&2; exit 1'")
    with pytest.raises(Unreachable, match="ProxyCommand said: token expired"):
        ssh.connect()


@pytest.mark.parametrize("kind", ["rsa", "ecdsa", "ed25519"])
def test_a_passphrase_is_asked_once_even_across_a_reconnect(ssh, person, kind):
    ssh.key = ssh.keygen("locked", kind, "open sesame")
    ssh.authorize(ssh.key)
    ssh.configure(ssh.serve())
    with pytest.raises(LoginRefused, match="needs its passphrase"):
        ssh.connect()
    assert ssh.works(ssh_password="open sesame")
    operator = person("wrong", "open sesame")
    ssh.connect(operator=operator).reconnect(10)
    assert len(operator.questions) == 2


def test_the_agent_identity_agent_and_identities_only(ssh, monkeypatch):
    address = ssh.folder / "agent"
    ssh.background("ssh-agent", "-D", "-a", address)
    wait_until(address.exists)
    crowd = [ssh.keygen(f"other{number}") for number in range(3)]
    run("ssh-add", *crowd, ssh.key, env={"SSH_AUTH_SOCK": str(address), "PATH": "/usr/bin"})
    ssh.key.unlink()
    roomy, strict = ssh.serve(), ssh.serve("MaxAuthTries=2")

    ssh.configure(roomy, f"IdentityAgent {address}", key=False)
    assert ssh.works()
    monkeypatch.setenv("SSH_AUTH_SOCK", str(address))
    ssh.configure(strict, key=False)
    with pytest.raises(LoginRefused, match="IdentitiesOnly"):
        ssh.connect()
    ssh.configure(strict, "IdentitiesOnly yes")
    assert ssh.works()
    ssh.configure(roomy, "IdentitiesOnly yes", key=False)
    with pytest.raises(LoginRefused):
        ssh.connect()


@pytest.mark.parametrize("beside_the_key", [True, False])
def test_user_certificates(ssh, beside_the_key):
    authority = ssh.keygen("authority")
    ssh.authorize(authority, 'cert-authority,principals="team"')
    run("ssh-keygen", "-s", authority, "-I", "me", "-n", "team", f"{ssh.key}.pub")
    if not beside_the_key:
        (ssh.folder / "key-cert.pub").rename(ssh.folder / "elsewhere")
    ssh.configure(ssh.serve(), "" if beside_the_key else f"CertificateFile {ssh.folder}/elsewhere")
    assert ssh.works()


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh", "tcsh", "fish"])
def test_banners_chatty_profiles_and_any_login_shell(ssh, shell):
    if not run("sh", "-c", f"command -v {shell} || true"):
        pytest.skip(f"no {shell}")
    (ssh.folder / "banner").write_text("Authorised use only\n")
    chatter = f"printf '@gpuboot {{oops\\n\\377 no newline'; echo noise >&2; exec {shell} -c \"$SSH_ORIGINAL_COMMAND\""
    ssh.configure(ssh.serve(f"Banner={ssh.folder}/banner", f"ForceCommand={chatter}"))
    assert ssh.works()


def test_a_login_that_runs_no_commands_is_quoted(ssh):
    ssh.authorize(ssh.key, "command=\"echo 'Please login as the user ubuntu'\"")
    ssh.configure(ssh.serve())
    with pytest.raises(AgentError, match="Please login as the user ubuntu"):
        ssh.works()


def test_arguments_environment_and_megabytes_arrive_whole(ssh):
    ssh.configure(ssh.serve())
    host = ssh.connect()
    awkward = "x y'\"$(id) `id` \\ 中\n!"
    process = host.transport.start(["printf", "%s", awkward])
    assert b"\n".join(iter(lambda: process.line(10), None)).decode() == awkward
    answer = host.call(Call("shell.run", {"argv": ["printenv", "A"], "env": {"A": awkward}}), limit=30)
    assert answer["out"] == f"{awkward}\n"
    large = "0123456789" * 400_000
    assert host.call(Call("shared.secrets.scrub", {"text": large}), limit=60) == large


@pytest.mark.parametrize("cipher", ["aes128-gcm@openssh.com", "aes128-ctr"])
def test_data_survives_new_keys_and_a_damaged_packet_ends_the_connection(ssh, cipher):
    port = ssh.serve(f"Ciphers={cipher}", "RekeyLimit=256K")
    with contextlib.closing(Relay(("127.0.0.1", 0), ("127.0.0.1", port))) as relay:
        ssh.configure(relay.port)
        host = ssh.connect(accept_new_host_key=True, ssh="builtin")
        large = "0123456789" * 200_000
        assert host.call(Call("shared.secrets.scrub", {"text": large}), limit=60) == large
        relay.damages = True
        with pytest.raises(ConnectionLost):
            host.call(Call("sections.system.boot_id", {}), limit=10)


def test_closing_ends_the_connection_without_waiting_for_the_idle_reader(ssh, monkeypatch):
    monkeypatch.setattr("gpuboot.hosts.transport.paramiko.session._IDLE_SECONDS", 300)
    ssh.configure(ssh.serve())
    transport = ssh.connect().transport
    reader = transport._chosen._session
    time.sleep(0.3)  # until the server has sent all that it sends after a login
    transport.close()
    wait_until(lambda: not reader.is_alive(), seconds=20)


@pytest.mark.parametrize("client", ["builtin", "openssh"])
@pytest.mark.parametrize("server", ["MaxSessions=10", "ChannelTimeout=session:*=2s"])
def test_an_agent_that_is_started_ahead_serves_after_a_long_call(ssh, monkeypatch, client, server):
    """As the command's agent does after a long sync. The server may have closed its idle session."""
    monkeypatch.setattr(host_module, "SILENCE_SECONDS", 3)
    monkeypatch.setattr("gpuboot.hosts.exchange.HEARTBEAT_SECONDS", 0.2)
    ssh.configure(ssh.serve(server))
    host = ssh.connect(ssh=client)
    host._start_ahead("shell.run")
    time.sleep(4)
    assert host.call(Call("shell.run", {"argv": ["sleep", "0.3"]}), limit=30)["code"] == 0


def test_the_socket_has_no_delay_and_a_keepalive(ssh):
    ssh.configure(ssh.serve())
    session = ssh.connect().transport._chosen._session
    assert session.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    assert session.packetizer._Packetizer__keepalive_interval == 15


def test_local_standard_input_is_not_forwarded(ssh):
    ssh.configure(ssh.serve())
    (ssh.folder / "input").write_text("next-host\n")
    with open(ssh.folder / "input") as stdin:
        assert gpuboot("check", "box", "-F", ssh.config, stdin=stdin).code in (0, 1)
        assert stdin.read() == "next-host\n"


@pytest.mark.parametrize("ending", ["cut", "silence", "time limit"])
@pytest.mark.parametrize("client", ["builtin", "openssh"])
def test_a_call_that_is_given_up_is_an_error_and_ends_on_the_host(ssh, monkeypatch, ending, client):
    relay = Relay(("127.0.0.1", 0), ("127.0.0.1", ssh.serve()))
    ssh.configure(relay.port)
    host = ssh.connect(accept_new_host_key=True, ssh=client)
    pid_file = ssh.folder / "pid"
    if ending == "silence":
        monkeypatch.setattr(host_module, "SILENCE_SECONDS", 3)

    def interfere():
        wait_until(pid_file.exists)
        relay.frozen = ending == "silence"
        if ending == "cut":
            relay.cut()

    threading.Thread(target=interfere).start()
    argv = ["sh", "-c", f"echo $$ > {pid_file}; exec sleep 300"]
    with pytest.raises(AgentError if ending == "time limit" else ConnectionLost):
        host.call(
            Call("shell.run", {"argv": argv, "timeout": 300}), limit=1 if ending == "time limit" else 60
        )
    wait_until(lambda: not run("sh", "-c", f"cat /proc/$(cat {pid_file})/cmdline || true"), seconds=20)
    if ending == "cut":
        with pytest.raises(ConnectionLost):  # and no silent reconnection
            host.call(Call("sections.system.boot_id", {}), limit=10)
    relay.close()


def test_a_closed_port_and_a_server_that_never_speaks(ssh):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        ssh.configure(mute.getsockname()[1], "ConnectTimeout 1")
        with pytest.raises(Unreachable, match="no SSH server answered"):
            ssh.connect()
    outcome = gpuboot("check", "box", "-F", ssh.config, "--json")
    assert outcome.code == 3 and "refused" in outcome.findings["host-unreachable"]["summary"]


def test_runpods_proxy_is_named_before_it_is_dialled(ssh):
    ssh.configure(1, "Host pod\n HostName ssh.runpod.io\n ProxyCommand false")
    with pytest.raises(LoginRefused, match="SSH over exposed TCP"):
        ssh.connect("pod")


@pytest.mark.parametrize("client", ["builtin", "openssh"])
def test_a_reconnect_tries_a_key_that_worked_a_few_times_more(ssh, monkeypatch, client):
    """Just after a boot, sshd may be up before the home folders are mounted."""
    ssh.configure(ssh.serve())
    host = ssh.connect(ssh=client)
    pauses = []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append)
    monkeypatch.setattr(host_module, "time", clock)
    (ssh.folder / "authorized").unlink()
    with pytest.raises(LoginRefused, match="no longer accepted"):
        host.reconnect(600)
    assert len(pauses) == 3

    clock.sleep = lambda seconds: ssh.authorize(ssh.key)
    host.reconnect(600)
    assert host.call(Call("shell.run", {"argv": ["echo", "hi"]}), limit=30)["out"] == "hi\n"
