# What `gpuboot setup --skip compiler` does, as a person would type it. It runs on the host.
set -eu
export DEBIAN_FRONTEND=noninteractive
fetch() { python3 -c 'import sys, urllib.request; urllib.request.urlretrieve(*sys.argv[1:])' "$1" key && sudo install -m 644 key "$2"; }

fetch "$mirror/docker/linux/ubuntu/gpg" /etc/apt/keyrings/docker.asc
fetch "$mirror/toolkit/gpgkey" /etc/apt/keyrings/nvidia.asc
sudo tee /etc/apt/sources.list.d/gpu.list <<END
deb [signed-by=/etc/apt/keyrings/docker.asc] $mirror/docker/linux/ubuntu noble stable
deb [signed-by=/etc/apt/keyrings/nvidia.asc] $mirror/toolkit/stable/deb/\$(ARCH) /
END
echo 'Unattended-Upgrade::Package-Blacklist {"nvidia-"; "libnvidia-"; "linux-";};' | sudo tee /etc/apt/apt.conf.d/51hold-driver
sudo mkdir -p /etc/docker
echo '{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}' | sudo tee /etc/docker/daemon.json
sudo apt-get update
sudo -E apt-get install --yes --no-install-recommends $driver_packages </dev/null
sudo modprobe nvidia
sudo -E apt-get install --yes --no-install-recommends $docker_packages </dev/null
sudo usermod -aG docker "$USER"
python3 -m venv env
env/bin/pip install $pip_arguments $wheels
env/bin/python -c "$matmul"
