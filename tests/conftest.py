import os
import sys

import pytest

from gpuboot.cli import main
from tests.support import Outcome


@pytest.fixture(autouse=True)
def private_surroundings(tmp_path, monkeypatch):
    """No test reads the developer's gpuboot.yaml or talks to their SSH agent."""
    monkeypatch.chdir(tmp_path)
    for name in ("SSH_AUTH_SOCK", "CUDA_VISIBLE_DEVICES", "NO_COLOR", "JPY_PARENT_PID"):
        monkeypatch.delenv(name, raising=False)


def pytest_runtest_setup(item):
    if item.get_closest_marker("lab") and os.geteuid() != 0:
        pytest.skip("the lab needs root")


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        pytest.skip("this logs in as root")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs gpuboot in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpuboot", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        return Outcome(raised.value.code, *capsys.readouterr())

    return run
