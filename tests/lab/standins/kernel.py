#!/usr/bin/python3
"""Stand-in for the kernel's side of a GPU host. It answers to the name that it is called by.

lab-kernel boot|refresh, modprobe, modinfo and dkms. The hardware is described in /lab/machine.json,
and a "module" is a text file that holds what modinfo prints.
"""

import glob
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

MACHINE = json.loads(Path("/lab/machine.json").read_text())
MODULES = Path("/lab/sys-module")  # mounted over /sys/module
FABRIC = Path("/run/nvidia-fabric-up")
SUSPENDED = Path("/run/nvidia-uvm-broken")
SECURE_BOOT = glob.glob("/sys/firmware/efi/efivars/SecureBoot-*")


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def module_file(kernel):
    return next(iter(sorted(Path(f"/lib/modules/{kernel}").rglob("nvidia.ko"))), None)


def boot():
    for folder in (MODULES, Path("/lab/proc-driver"), Path("/lab/pci")):
        folder.mkdir(exist_ok=True)
        for child in folder.iterdir():
            shutil.rmtree(child)
    devices = [(gpu["address"], gpu["device"], "030200") for gpu in MACHINE["gpus"]]
    devices += [("0000:f0:00.0", "22a3", "068000")] * MACHINE["nvswitch"]
    for address, device, kind in devices:
        for name, value in {
            "vendor": "10de",
            "device": device,
            "class": kind,
            "subsystem_device": "0000",
        }.items():
            put(Path("/lab/pci", address, name), f"0x{value}\n")
    subprocess.run(["mount", "--bind", "/lab/pci", "/sys/bus/pci/devices"], check=True)
    subprocess.run(["mount", "--bind", "/lab/proc-driver", "/proc/driver"], check=True)
    settings = [*Path("/lib/modprobe.d").glob("*.conf"), *Path("/etc/modprobe.d").glob("*.conf")]
    if MACHINE["nouveau"] and not any("blacklist nouveau" in path.read_text() for path in settings):
        put(MODULES / "nouveau/refcnt", "2\n" if MACHINE["nouveau"] == "busy" else "0\n")
    elif module_file(os.uname().release):
        load()


def load():
    kernel = os.uname().release
    file = module_file(kernel)
    if not file:
        sys.exit(f"modprobe: FATAL: Module nvidia not found in directory /lib/modules/{kernel}")
    info = dict(line.split(":", 1) for line in file.read_text().splitlines())
    is_open = "GPL" in info["license"]
    sms = [gpu["sm"] for gpu in MACHINE["gpus"]]
    if (MODULES / "nouveau").exists() or (min(sms) < 75 if is_open else max(sms) >= 100):
        sys.exit("modprobe: ERROR: could not insert 'nvidia': No such device")
    if SECURE_BOOT and "signer" not in info:
        sys.exit("modprobe: ERROR: could not insert 'nvidia': Key was rejected by service")
    put(MODULES / "nvidia_uvm/refcnt", "0\n")
    if not (MODULES / "nvidia").exists():
        version = info["version"].strip()
        put(MODULES / "nvidia/version", f"{version}\n")
        kind = "Open Kernel Module for x86_64" if is_open else "x86_64 Kernel Module"
        put(
            Path("/lab/proc-driver/nvidia/version"),
            f"NVRM version: NVIDIA UNIX {kind}  {version}  Release Build\n",
        )
    refresh()


def refresh():
    if (MODULES / "nvidia").exists():
        version = (MODULES / "nvidia/version").read_text().strip()
        uvm_works = (MODULES / "nvidia_uvm").exists() and not SUSPENDED.exists()
        lines = [f"{version} {int(FABRIC.exists() or not MACHINE['nvswitch']) if uvm_works else -1}"]
        lines += [f"{gpu['uuid']} {gpu['sm']} {gpu['fault']} {gpu['name']}" for gpu in MACHINE["gpus"]]
        put(Path("/dev/nvidiactl"), "\n".join(lines) + "\n")


def modprobe(*arguments):
    if "--remove" not in arguments:
        load()
    elif arguments[-1] == "nvidia_uvm":
        shutil.rmtree(MODULES / "nvidia_uvm")
        SUSPENDED.unlink(missing_ok=True)
        refresh()
    elif MACHINE["nouveau"] == "idle":
        shutil.rmtree(MODULES / arguments[-1], ignore_errors=True)
    else:
        sys.exit(f"modprobe: FATAL: Module {arguments[-1]} is in use.")


def modinfo(_, kernel, name):
    file = module_file(kernel) or sys.exit(f"modinfo: ERROR: Module {name} not found.")
    print(f"filename:       {file}\n{file.read_text()}", end="")


def dkms(*_):
    kernel = os.uname().release
    if os.path.exists(f"/lib/modules/{kernel}/build"):
        for source in glob.glob("/usr/src/nvidia-*/modinfo"):
            put(Path(f"/lib/modules/{kernel}/updates/dkms/nvidia.ko"), Path(source).read_text())


words = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
name, *rest = words[1:] if words[0] == "lab-kernel" else words
{"boot": boot, "refresh": refresh, "modprobe": modprobe, "modinfo": modinfo, "dkms": dkms}[name](*rest)
