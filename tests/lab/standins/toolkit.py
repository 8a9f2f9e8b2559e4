#!/usr/bin/python3
"""Stand-in for the NVIDIA Container Toolkit. It answers to the name that it is called by.

Real dockerd and runc call these programs and read the CDI spec, as they do the real ones.
"""

import glob
import json
import os
import subprocess
import sys
from pathlib import Path

VERSION = "@VERSION@"


def driver_files():
    if not os.path.exists("/dev/nvidiactl"):
        sys.exit("nvidia-container-cli: initialization error: nvml error: driver not loaded")
    # The real toolkit makes the .so.1 link by running ldconfig in the container.
    return ["/dev/nvidiactl", *glob.glob("/usr/lib/*/libcuda.so.*.*"), *glob.glob("/usr/lib/*/libcuda.so.1")]


def ctk(*arguments):
    if arguments == ("--version",):
        print(f"NVIDIA Container Toolkit CLI version {VERSION}\ncommit: stand-in")
        return
    assert arguments[:2] == ("cdi", "generate"), arguments
    mounts = [{"hostPath": path, "containerPath": path, "options": ["ro", "bind"]} for path in driver_files()]
    devices = [{"name": "all", "containerEdits": {"mounts": mounts}}]
    output = Path(arguments[2].removeprefix("--output="))
    output.parent.mkdir(exist_ok=True)
    output.write_text(json.dumps({"cdiVersion": "0.7.0", "kind": "nvidia.com/gpu", "devices": devices}))


def hook(_stage):
    state = json.load(sys.stdin)
    config = json.loads(Path(state["bundle"], "config.json").read_text())
    if "NVIDIA_VISIBLE_DEVICES=all" in config["process"]["env"]:
        for path in driver_files():
            script = 'mkdir -p "${1%/*}" && touch "$1" && mount --bind -o ro "$0" "$1"'
            inside = ["nsenter", "--mount", f"--target={state['pid']}", "sh", "-c", script]
            subprocess.run(
                [*inside, path, config["root"]["path"] + path], check=True, env={"PATH": "/usr/bin"}
            )


def runtime(*arguments):
    if "create" in arguments:
        path = Path(arguments[arguments.index("--bundle") + 1], "config.json")
        config = json.loads(path.read_text())
        program = "/usr/bin/nvidia-container-runtime-hook"
        config.setdefault("hooks", {}).setdefault("prestart", []).append(
            {"path": program, "args": [program, "prestart"]}
        )
        path.write_text(json.dumps(config))
    os.execvp("runc", ["runc", *arguments])


programs = {"nvidia-ctk": ctk, "nvidia-container-runtime-hook": hook, "nvidia-container-runtime": runtime}
programs[os.path.basename(sys.argv[0])](*sys.argv[1:])
