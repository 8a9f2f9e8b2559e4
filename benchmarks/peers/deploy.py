"""What `gpuboot setup --skip compiler` does, in pyinfra's own operations."""

import shlex
from io import StringIO
from pathlib import Path

from pyinfra import host
from pyinfra.operations import apt, files, pip, server

data = host.data
for name, url in (("docker", "docker/linux/ubuntu/gpg"), ("nvidia", "toolkit/gpgkey")):
    files.download(src=f"{data.mirror}/{url}", dest=f"/etc/apt/keyrings/{name}.asc", _sudo=True)
sources = (
    f"deb [signed-by=/etc/apt/keyrings/docker.asc] {data.mirror}/docker/linux/ubuntu noble stable\n"
    f"deb [signed-by=/etc/apt/keyrings/nvidia.asc] {data.mirror}/toolkit/stable/deb/$(ARCH) /\n"
)
listed = files.put(src=StringIO(sources), dest="/etc/apt/sources.list.d/gpu.list", _sudo=True)
hold = 'Unattended-Upgrade::Package-Blacklist {"nvidia-"; "libnvidia-"; "linux-";};'
files.put(src=StringIO(hold), dest="/etc/apt/apt.conf.d/51hold-driver", _sudo=True)
files.put(src=str(Path(__file__).with_name("daemon.json")), dest="/etc/docker/daemon.json", _sudo=True)
apt.update(_if=listed.did_change, _sudo=True)
driver = apt.packages(packages=data.driver_packages.split(), no_recommends=True, _sudo=True)
server.shell(commands="modprobe nvidia", _if=driver.did_change, _sudo=True)
apt.packages(packages=data.docker_packages.split(), no_recommends=True, _sudo=True)
server.user(user="ops", groups=["docker"], append=True, _sudo=True)
pip.packages(
    packages=data.wheels.split(),
    virtualenv="/home/ops/env",
    virtualenv_kwargs={"venv": True, "python": "python3"},
    extra_install_args=data.pip_arguments,
)
server.shell(commands=f"env/bin/python -c {shlex.quote(data.matmul)}")
