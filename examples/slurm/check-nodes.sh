#!/bin/sh
# One report for many nodes, with nothing installed on them.
#
#   check-nodes.sh --nodelist='gpu[001-128]' --gpus-per-node=8
#
# The arguments go to srun. Run it in a folder that the nodes share.
set -eu

folder=$(mktemp -d "$PWD/gpuboot-XXXXXX")
gpuboot export probe --output "$folder/.probe.py"
# A node that fails leaves an empty file, which the report names.
srun --ntasks-per-node=1 --kill-on-bad-exit=0 --output="$folder/%N.json" --error="$folder/.%N.log" "$@" \
  python3 "$folder/.probe.py" || true
gpuboot check --from "$folder"
