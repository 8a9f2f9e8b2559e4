"""What a login asks, shows and sends, over either client."""

import os
import pty
import select
import socket
import subprocess
import tempfile
import termios
from unittest.mock import Mock

import pytest

from gpuboot.hosts.transport import credentials
from gpuboot.hosts.transport.openssh import master
from gpuboot.hosts.transport.process import HostKeyRefused
from gpuboot.model.errors import LoginRefused
from tests.hosts.servers import PASSWORD, go_server, openssh_with_passwords
from tests.hosts.test_either_client import Listener, attempts, either
from tests.hosts.test_logins import use_key
from tests.lab.tools import put
from tests.loopback import Person
from tests.support import GPUBOOT, wait_until

pytestmark = pytest.mark.slow


def server_that_asks_for_a_code(ssh, *flags):
    put(ssh.folder / "answer", "111111")
    return go_server(ssh, "-dialogue=Verification code: ", f"-answer={ssh.folder}/answer", *flags)


@pytest.mark.parametrize("key", [b"\x03", b"\x04"], ids=["Ctrl-C", "Ctrl-D"])
def test_a_question_of_the_server_can_be_interrupted(ssh, key):
    ssh.configure(server_that_asks_for_a_code(ssh))
    keyboard, terminal = pty.openpty()
    argv = ["setsid", "--ctty", *GPUBOOT, "check", "-F", ssh.config, "--ssh=builtin", "box"]
    process = subprocess.Popen(argv, stdin=terminal, stdout=terminal, stderr=terminal)
    screen = bytearray()

    def shows(text):
        while select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 4096))
        return text in screen

    def echoes():
        return termios.tcgetattr(keyboard)[3] & termios.ECHO

    try:
        wait_until(lambda: shows(b"Verification code") and not echoes(), seconds=20)
        os.write(keyboard, key)
        assert process.wait(20) == 130
        assert shows(b"Interrupted.") and not shows(b"Traceback") and echoes()
        assert not (ssh.folder / "attempts").exists()
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)


@either
def test_with_no_terminal_no_code_is_sent_and_the_reason_is_given_once(ssh, client):
    ssh.configure(server_that_asks_for_a_code(ssh))
    nobody = Listener()
    nobody.interactive = False
    with pytest.raises(LoginRefused) as raised:
        ssh.connect(operator=nobody, ssh=client)
    assert not (ssh.folder / "attempts").exists()
    assert str(raised.value).count("needs a terminal") == 1
    assert nobody.heard.count("box: Have your token ready.") == 1


def test_with_no_terminal_a_password_is_sent_where_it_does_instead_of_a_code(ssh):
    ssh.configure(server_that_asks_for_a_code(ssh, f"-password={PASSWORD}"))
    ssh.connect(ssh_password=PASSWORD).reconnect(10)
    assert attempts(ssh) == [PASSWORD, PASSWORD]


@either
@pytest.mark.parametrize("key_is_accepted", [False, True])
def test_the_password_file_may_be_both_passphrase_and_password(ssh, client, key_is_accepted):
    use_key(ssh, "ecdsa", PASSWORD, "PEM")
    if key_is_accepted:
        ssh.configure(openssh_with_passwords(ssh, "AuthenticationMethods=publickey,password"))
    else:
        os.unlink(f"{ssh.key}.pub")  # so ssh has to unlock the key to offer it
        ssh.configure(go_server(ssh, f"-key={ssh.host_key}.pub", f"-password={PASSWORD}"))
    assert ssh.connect(ssh=client, ssh_password=PASSWORD)


@either
@pytest.mark.parametrize("prompts", [1, 3])
def test_a_password_file_that_unlocks_no_key_is_sent(ssh, client, prompts):
    use_key(ssh, "ecdsa", "another", "PEM")
    os.unlink(f"{ssh.key}.pub")
    port = go_server(ssh, f"-key={ssh.host_key}.pub", f"-password={PASSWORD}")
    ssh.configure(port, f"NumberOfPasswordPrompts {prompts}")
    ssh.connect(ssh=client, ssh_password=PASSWORD).reconnect(10)
    assert attempts(ssh) == [PASSWORD, PASSWORD]


@pytest.fixture
def banner(ssh, monkeypatch):
    monkeypatch.setattr(credentials, "_shown", set())
    put(ssh.folder / "banner", "Call us if your host key has changed: Host key verification failed.\n")
    return f"Banner={ssh.folder}/banner"


@either
def test_a_refused_login_shows_the_banner_and_does_not_take_it_for_the_reason(ssh, client, banner):
    ssh.authorize(ssh.host_key)
    ssh.configure(ssh.serve(banner))
    person = Listener()
    with pytest.raises(LoginRefused, match="the server accepts publickey"):
        ssh.connect(operator=person, ssh=client)
    assert len(person.heard) == 1 and "Call us" in person.heard[0]


@pytest.mark.parametrize(("level", "times"), [("INFO", 1), ("ERROR", 0)])
def test_a_banner_before_a_password_is_shown_as_any_other(ssh, banner, level, times):
    ssh.configure(openssh_with_passwords(ssh, banner, "PubkeyAuthentication=no"), f"LogLevel {level}")
    person = Listener()
    for name in ("box", "other"):
        ssh.connect(name, operator=person, ssh="openssh", ssh_password=PASSWORD)
    assert len(person.heard) == times


@either
def test_a_password_file_that_was_passed_is_not_advised(ssh, client):
    use_key(ssh, "ecdsa", PASSWORD, "PEM")
    ssh.configure(ssh.serve())
    with pytest.raises(LoginRefused, match="the password file does not hold it"):
        ssh.connect(ssh=client, ssh_password="wrong")


@either
def test_batch_mode_takes_the_password_file_and_asks_for_nothing(ssh, client):
    ssh.configure(go_server(ssh, f"-password={PASSWORD}"), "BatchMode yes")
    assert ssh.connect(operator=Person(), ssh=client, ssh_password=PASSWORD)
    with pytest.raises(LoginRefused):
        ssh.connect(operator=Person(), ssh=client, ssh_password="wrong")
    assert attempts(ssh) == [PASSWORD, "wrong"]


def test_batch_mode_with_a_password_file_asks_about_no_host_key(ssh):
    ssh.configure(ssh.serve(known=False), "BatchMode yes")
    with pytest.raises(HostKeyRefused, match="not known"):
        ssh.connect(operator=Person(), ssh="openssh", ssh_password=PASSWORD)


def test_a_notice_that_ssh_ends_before_it_was_passed_on_is_no_question():
    """As the request to touch a FIDO key is, when the key signs at once."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(f"{folder}/q", family=socket.AF_UNIX) as listener,
    ):
        with socket.socket(socket.AF_UNIX) as askpass:
            askpass.connect(listener.getsockname())
        questions = Mock()
        master._answer(listener, questions, os.getpid())
    questions.answer.assert_not_called()
