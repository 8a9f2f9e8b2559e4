"""Wherever `ssh` gets in, gpuboot does with no extra flag. Wherever `ssh` refuses, gpuboot does too.

Each case sets up a real server, and returns its port and what ssh_config says of it.
"""

import os
import subprocess
import sys

import pytest

from gpuboot.hosts.transport.openssh.transport import OpenSshTransport
from gpuboot.model.calls import Call
from gpuboot.model.errors import LoginRefused
from gpuboot.model.operator import Operator
from tests.hosts import servers
from tests.hosts.servers import PASSWORD, agent, dropbear, go_server, openssh_with_passwords
from tests.lab.tools import put, run

pytestmark = pytest.mark.slow
BUILTIN, OPENSSH, REFUSED = "builtin", "openssh", "refused"
CASES = {}
PASS_A_SOCKET = (
    "import socket, sys; link = socket.create_connection(sys.argv[1:]); "
    "socket.send_fds(socket.socket(fileno=1), [b'0'], [link.fileno()])"
)


def case(outcome, **variants):
    """`variants` are further cases, each with its argument."""

    def add(set_up):
        for name, argument in (variants or {"": None}).items():
            arguments = (argument,) if variants else ()
            CASES[f"{set_up.__name__} {name}".strip()] = (outcome, set_up, arguments)
        return set_up

    return add


class KnowsThePassword(Operator):
    interactive = True

    def secret(self, prompt, kind=None):
        return PASSWORD


def use_key(ssh, kind="ed25519", passphrase="", form=None):
    ssh.key = ssh.keygen("other", kind, passphrase)
    ssh.authorize(ssh.key)
    if form:
        run("ssh-keygen", "-p", "-P", passphrase, "-N", passphrase, "-m", form, "-f", ssh.key)


def certify(ssh, *flags):
    authority = ssh.keygen("authority")
    ssh.authorize(authority, 'cert-authority,principals="team"')
    run("ssh-keygen", "-s", authority, "-I", "me", "-n", "team", *flags, f"{ssh.key}.pub")


def start_master(ssh, name="box", *options):
    """As after a login with a second factor: nothing but the master gets in afterwards."""
    settings = f"Host {name}\n ControlMaster auto\n ControlPath {ssh.folder}/%n"
    ssh.configure(port := ssh.serve(*options), settings)
    ssh.background("ssh", "-F", ssh.config, "-N", name)
    servers.wait_until((ssh.folder / name).exists)
    return port, settings


@case(BUILTIN, ed25519=("ed25519", "", None), rsa_pem=("rsa", "", "PEM"), locked=("ecdsa", PASSWORD, None))
@case(BUILTIN, rsa_pkcs8=("rsa", "", "PKCS8"), locked_pkcs8=("ecdsa", PASSWORD, "PKCS8"))
def key(ssh, how):
    use_key(ssh, *how)
    return ssh.serve(), ""


@case(REFUSED)
def unknown_key(ssh):
    ssh.authorize(ssh.host_key)
    return ssh.serve(), ""


@case(REFUSED)
def key_that_others_can_read(ssh):
    ssh.key.chmod(0o644)
    return ssh.serve(), ""


@case(BUILTIN)
def two_keys(ssh):
    second = ssh.keygen("second")
    put(ssh.folder / "authorized", f"{ssh.public(ssh.key)}\n{ssh.public(second)}\n")
    return ssh.serve("AuthenticationMethods=publickey,publickey"), f"IdentityFile {second}"


@case(BUILTIN, valid="+1h")
@case(REFUSED, expired="-2h:-1h")
def certificate(ssh, validity):
    certify(ssh, "-V", validity)
    return ssh.serve(), ""


@case(BUILTIN)
def agent_that_refuses_another_key(ssh):
    agent(ssh, ssh.keygen("guarded"), flags=["-c"])
    settings = agent(ssh, ssh.key)
    ssh.key = ssh.folder / "absent"
    return ssh.serve(), settings


@case(OPENSSH, on_disk=["-k"], in_the_agent=[])
def key_in_the_agent_and_certificate(ssh, flags):
    certify(ssh)
    settings = agent(ssh, ssh.key, flags=flags)
    ssh.key.unlink()
    return ssh.serve(), f"{settings}\nIdentitiesOnly yes"


@case(OPENSSH)
def locked_key_in_the_agent_with_no_public_file(ssh):
    settings = agent(ssh, ssh.key)
    run("ssh-keygen", "-p", "-P", "", "-N", "nobody knows", "-f", ssh.key)
    os.unlink(f"{ssh.key}.pub")
    return ssh.serve(), f"{settings}\nIdentitiesOnly yes"


@case(OPENSSH)
def fido_key(ssh):
    ssh.key, settings = servers.security_key(ssh)
    ssh.authorize(ssh.key)
    return ssh.serve(), settings


@case(OPENSSH)
def smart_card(ssh):
    use_key(ssh, "rsa", form="PKCS8")
    settings = servers.smart_card(ssh, ssh.monkeypatch, ssh.key)
    ssh.key = ssh.folder / "absent"
    return ssh.serve(), settings


@case(OPENSSH, with_a_ticket="tickets")
@case(REFUSED, without="absent")
def gssapi(ssh, tickets):
    servers.kerberos(ssh, ssh.monkeypatch)
    ssh.monkeypatch.setenv("KRB5CCNAME", str(ssh.folder / tickets))
    port = ssh.serve(
        "GSSAPIAuthentication=yes",
        "GSSAPIStrictAcceptorCheck=no",
        "PubkeyAuthentication=no",
        "PermitRootLogin=yes",
    )
    return port, "GSSAPIAuthentication yes\nGSSAPIServerIdentity localhost"


@case(BUILTIN, alone="password", after_a_key="publickey,password")
def password(ssh, methods):
    return openssh_with_passwords(ssh, f"AuthenticationMethods={methods}"), ""


@case(REFUSED, turned_off="PasswordAuthentication no", in_batch_mode="BatchMode yes")
def password_login(ssh, settings):
    return openssh_with_passwords(ssh, "AuthenticationMethods=password"), settings


@case(
    OPENSSH,
    sntrup="KexAlgorithms=sntrup761x25519-sha512@openssh.com",
    curve25519="KexAlgorithms=curve25519-sha256",
)
@case(OPENSSH, chacha20="Ciphers=chacha20-poly1305@openssh.com", umac="MACs=umac-128-etm@openssh.com")
@case(REFUSED, cbc="Ciphers=aes128-cbc", sha1="KexAlgorithms=diffie-hellman-group14-sha1")
def server_only_has(ssh, option):
    return ssh.serve(option), ""


@case(OPENSSH)
def old_algorithm_that_the_user_allows(ssh):
    return ssh.serve(
        "KexAlgorithms=diffie-hellman-group14-sha1"
    ), "KexAlgorithms +diffie-hellman-group14-sha1"


@case(OPENSSH, alone="ssh-rsa", first="^ssh-rsa")
def rsa_with_sha1_before_a_password(ssh, algorithms):
    use_key(ssh, "rsa")
    port = openssh_with_passwords(ssh, "PubkeyAcceptedAlgorithms=ssh-rsa")
    return port, f"PubkeyAcceptedAlgorithms {algorithms}"


@case(REFUSED, its_cipher="Ciphers aes256-ctr", the_key="PubkeyAcceptedAlgorithms rsa-sha2-512")
def user_forbids(ssh, settings):
    return ssh.serve("Ciphers=aes128-ctr"), settings


@case(OPENSSH)
def control_master(ssh):
    port, settings = start_master(ssh)
    (ssh.folder / "authorized").unlink()
    return port, settings


@case(BUILTIN)
def control_master_that_has_died(ssh):
    put(ssh.folder / "box", "")
    return ssh.serve(), f"ControlPath {ssh.folder}/%n"


@case(OPENSSH)
def jump_host_with_a_control_master(ssh):
    jump, settings = start_master(ssh, "jump")
    use_key(ssh)
    (ssh.folder / "authorized").rename(ssh.folder / "behind")
    port = ssh.serve(f"AuthorizedKeysFile={ssh.folder}/behind")
    return port, f"{settings}\n Port {jump}\nHost box\n ProxyJump jump"


@case(OPENSSH)
def jump_host_that_only_has_chacha20(ssh):
    jump = ssh.serve("Ciphers=chacha20-poly1305@openssh.com")
    return ssh.serve(), f"Host jump\n Port {jump}\nHost box\n ProxyJump jump"


@case(OPENSSH)
def proxy_that_passes_a_socket(ssh):
    return ssh.serve(), f'ProxyUseFdpass yes\nProxyCommand {sys.executable} -c "{PASS_A_SOCKET}" %h %p'


@case(OPENSSH)
def known_hosts_command(ssh):
    port = ssh.serve()
    ssh.known_hosts.rename(ssh.folder / "elsewhere")
    return port, f"KnownHostsCommand /bin/cat {ssh.folder}/elsewhere"


@case(REFUSED)
def host_key_below_the_required_size(ssh):
    ssh.host_key = ssh.folder / "weak"
    run("ssh-keygen", "-q", "-t", "rsa", "-b", "1024", "-N", "", "-f", ssh.host_key)
    return ssh.serve(), "RequiredRSASize 2048"


@case(OPENSSH)
def no_host_authentication_for_localhost(ssh):
    return ssh.serve(known=False), "NoHostAuthenticationForLocalhost yes\nStrictHostKeyChecking yes"


@case(REFUSED)
def revoked_host_keys(ssh):
    return ssh.serve(), f"RevokedHostKeys {ssh.host_key}.pub"


@case(REFUSED, plain="Compression=no", and_only_chacha20="Ciphers=chacha20-poly1305@openssh.com")
def changed_host_key(ssh, option):
    port = ssh.serve(option, known=False)
    return servers.known(ssh, port, ssh.public(ssh.key)), ""


@case(BUILTIN, ed25519="ed25519", rsa="rsa")
def dropbear_key(ssh, kind):
    use_key(ssh, kind)
    return dropbear(ssh, "-s"), ""


@case(BUILTIN, password=[])
@case(REFUSED, no_password=["-s"])
def dropbear_with_an_unknown_key_and(ssh, flags):
    ssh.authorize(ssh.host_key)
    return dropbear(ssh, *flags), ""


@case(BUILTIN, ed25519="ed25519", ecdsa="ecdsa")
def go_key(ssh, kind):
    use_key(ssh, kind)
    return go_server(ssh, f"-key={ssh.key}.pub"), ""


@case(BUILTIN, right=PASSWORD)
@case(REFUSED, wrong="another")
def go_password(ssh, wanted):
    return go_server(ssh, f"-key={ssh.host_key}.pub", f"-password={wanted}"), ""


@case(BUILTIN)
def go_dialogue(ssh):
    put(ssh.folder / "answer", PASSWORD)
    return go_server(ssh, "-dialogue=Verification code: ", f"-answer={ssh.folder}/answer"), ""


@case(BUILTIN)
def go_without_any_secret(ssh):
    return go_server(ssh, f"-approval={ssh.key}"), ""


def openssh_gets_in(ssh):
    put(ssh.folder / "askpass", f"#!/bin/sh\necho {PASSWORD}\n", 0o700)
    variables = {**os.environ, "SSH_ASKPASS": str(ssh.folder / "askpass"), "SSH_ASKPASS_REQUIRE": "force"}
    argv = ["ssh", "-F", ssh.config, "box", "true"]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env=variables).returncode == 0


def how_gpuboot_gets_in(ssh, /, **access):
    try:
        host = ssh.connect(operator=KnowsThePassword(), **access)
    except LoginRefused:
        return REFUSED
    assert host.call(Call("shell.run", {"argv": ["echo", "hi"]}), limit=30)["out"] == "hi\n"
    return OPENSSH if isinstance(host.transport._chosen, OpenSshTransport) else BUILTIN


@pytest.mark.parametrize("name", CASES)
def test_gpuboot_gets_in_where_ssh_does(ssh, monkeypatch, name):
    outcome, set_up, arguments = CASES[name]
    ssh.monkeypatch = monkeypatch
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    ssh.configure(*set_up(ssh, *arguments))
    assert openssh_gets_in(ssh) == (outcome != REFUSED)
    assert how_gpuboot_gets_in(ssh) == outcome
    assert how_gpuboot_gets_in(ssh, ssh="openssh") == (REFUSED if outcome == REFUSED else OPENSSH)
