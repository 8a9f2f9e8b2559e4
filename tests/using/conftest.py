import subprocess
import venv

import pytest

from tests.support import GPUBOOT, Outcome
from tests.transport.conftest import ssh  # noqa: F401


class Box:
    """gpuboot, and the host `box`, whose home is a scratch folder."""

    def __init__(self, server):
        self.server, self.home = server, server.folder
        self.port = server.serve()
        server.configure(self.port)
        venv.create(self.home / ".gpuboot/env", symlinks=True)

    def start(self, verb, *arguments, **streams):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **streams,
        }
        argv = [*GPUBOOT, verb, "-F", self.server.config, *arguments]
        return subprocess.Popen(list(map(str, argv)), encoding="utf-8", errors="surrogateescape", **streams)

    def __call__(self, *arguments, **streams):
        return Outcome.of(self.start(*arguments, **streams))


@pytest.fixture
def box(ssh, tmp_path_factory, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path_factory.mktemp("here"))
    return Box(ssh)
