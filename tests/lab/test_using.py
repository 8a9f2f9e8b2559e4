"""Libraries, `run --detach` and `jupyter` on an ordinary host, whose logind ends what a login leaves behind."""

import json
import signal
import uuid
from urllib.parse import urlsplit

import pytest
import requests
import websocket

from tests.lab.host import V100
from tests.lab.image import MIRROR
from tests.lab.network import in_namespace
from tests.lab.providers import notebook_index
from tests.lab.tools import put
from tests.lab.wheels import wheel
from tests.support import wait_for_message, wait_until

pytestmark = pytest.mark.lab


def execute(url, kernel, code):
    address = url._replace(scheme="ws", path=f"/api/kernels/{kernel}/channels").geturl()
    link = websocket.create_connection(address, timeout=60, http_no_proxy=["127.0.0.1"])
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "s", "version": "5.3"}
    request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    link.send(json.dumps({**request, "content": {"code": code, "silent": False}}))
    while (message := json.loads(link.recv()))["msg_type"] not in ("execute_result", "error"):
        pass
    link.close()
    return message["content"]["data"]["text/plain"]


def test_libraries_a_detached_run_and_jupyter(boot, tmp_path):
    host = boot(gpus=[V100])
    host.install_driver("580-server")
    bare = host.gpuboot("run", "guest@lab", "--", "true")
    assert bare.code == 0 and "`gpuboot setup guest@lab` makes one" in bare.err, bare
    put(host.root / "etc/pip.conf", f"[global]\nextra-index-url = {notebook_index(host)}\n")
    wheel(
        tmp_path / "served/pyg/torch-2.14.1+cu126",
        "torch-scatter",
        "2.1.2+pt214cu126",
        {"torch_scatter.py": ""},
    )
    built = next(tmp_path.glob("served/pyg/*/*.whl"))
    built = built.rename(str(built).replace("py3-none-any", "cp313-cp313-linux_x86_64"))
    put(tmp_path / "served/pyg/torch-2.14.1+cu126.html", f"<a href='{built.parent.name}/{built.name}'>x</a>")
    host.mirror.folders += (tmp_path / "served",)
    host.sources["pyg"] = f"{MIRROR}/pyg"
    host.configure(only="torch")

    # Unguarded, this list would bring PyPI's CUDA 13 build, which has no kernels for a V100.
    put(host.config.parent / "r.txt", "torch\ntorchvision\nwants-any-torch\nserves-models\ntorch-scatter\n")
    first = host.setup("-r", "r.txt", user="guest")
    assert (first.code, first.proofs["imports"], first.host["proofs"][1]["detail"]) == (
        0,
        (3, 3),
        "2.14.1+cu126",
    ), first
    assert host.setup("-r", "r.txt", user="guest").host["actions"] == []
    assert (
        "no wheel of torch-sparse"
        in host.setup("--with=torch-sparse", user="guest").findings["no-wheel"]["summary"]
    )
    broken = host.setup("--with=lacks-a-library", user="guest")
    assert broken.code == 1 and "libGL" in broken.findings["import-failed"]["evidence"], broken

    job = (
        "run",
        "guest@lab",
        "--detach",
        "--",
        "python",
        "-c",
        "import time; print('${HOME}'); time.sleep(600)",
    )
    refused = host.gpuboot(*job)
    assert refused.code == 255 and "enable-linger" in refused.err, refused
    host.sh("systemd-run --wait loginctl enable-linger guest")
    started = host.gpuboot(*job)
    log, job_id = started.out.split("The log is ")[1].split()[0], started.out.split()[-1]
    wait_until(lambda: not host.sh("grep -l 'user-1002.*session-' /proc/*/cgroup 2>/dev/null", check=False))
    assert host.sh(f"cat {log}; pgrep -cf 'time.sleep[(]'") == "${HOME}\n2"
    assert "exit 143" in host.gpuboot("jobs", "guest@lab", "--stop", job_id).out
    assert host.sh(f"cat {log}").endswith("[exit status 143]")

    unasked = host.gpuboot("jupyter", "guest@lab")
    assert unasked.code == 3 and "install jupyterlab" in unasked.err and "--yes" in unasked.err, unasked
    put(
        host.root / "etc/jupyter/jupyter_server_config.py",
        "c.ServerApp.ip = '*'; c.IdentityProvider.token = ''",
    )
    client = host.start("jupyter", "guest@lab", "--yes")
    url = urlsplit(client.stdout.readline().strip() or pytest.fail(client.stderr.read()))
    token = url.query.removeprefix("token=")

    def post(address):
        with requests.Session() as session:
            session.trust_env = False
            return in_namespace(
                host.outside, lambda: session.post(address._replace(path="/api/kernels").geturl(), timeout=60)
            )

    def cell(code):
        return in_namespace(host.outside, lambda: execute(url, kernel, code))

    assert post(url._replace(query="")).status_code == 403
    kernel = post(url).json()["id"]
    assert cell("import torch; kept = 42; torch.__version__") == "'2.14.1+cu126'"
    assert all("127.0.0.1:" in line for line in host.sh("ss -Hltnp | grep python").splitlines())
    assert token not in host.sh("ps -eww -o args; cat /home/guest/.gpuboot/jupyter/*.log")
    host.relay.cut()
    wait_for_message(client, "Connected again")
    assert cell("kept") == "42"
    client.send_signal(signal.SIGINT)
    assert client.wait(30) == 130

    put(host.root / "etc/ssh/sshd_config.d/few.conf", "MaxSessions 2\n")
    host.sh("systemctl restart ssh")
    again = host.start("jupyter", "guest@lab", "--debug")
    assert again.stdout.readline().strip() == url.geturl() and cell("kept") == "42"
    assert host.gpuboot("jupyter", "guest@lab", "--stop").code == 0
    log = again.stderr.read()
    assert "work.notebook.start answered" in log and token not in log
    assert again.wait(30) == 0 and not host.sh("pgrep -f 'ipykerne[l]'", check=False)
