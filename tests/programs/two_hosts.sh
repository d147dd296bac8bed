#!/usr/bin/env bash
# Starts four ranks on the hosts `one` and `two`, which are namespaces joined by a virtual cable.
# Usage: unshare --map-root-user --net --uts --mount two_hosts.sh PROGRAM…
# It uses the working folder, and reaches no network but its own.
set -euo pipefail

hostname one
printf '127.0.0.1 localhost\n10.0.0.1 one\n10.0.0.2 two\n' > hosts
mount --bind hosts /etc/hosts

unshare --net --uts sh -c 'hostname two && touch up && exec sleep 600' &
declare -ri two=$!
trap 'kill "$two"' EXIT
until [[ -e up ]]; do sleep 0.02; done

ip link add cable type veth peer name cable netns "$two"
declare -r configure='ip link set lo up && ip address add "$0"/24 dev cable && ip link set cable up'
sh -c "$configure" 10.0.0.1
nsenter --target "$two" --net sh -c "$configure" 10.0.0.2

# Open MPI starts its daemon on the other host through this, in place of ssh.
printf '#!/bin/sh\nshift\nexec nsenter --target %d --net --uts sh -c "$*"\n' "$two" > agent
chmod +x agent
TMPDIR=$PWD mpirun.openmpi --allow-run-as-root -n 4 --host one:2,two:2 --bind-to none \
  --mca plm_rsh_agent "$PWD/agent" --mca pml ob1 --mca btl self,tcp --mca mpi_yield_when_idle 1 \
  --mca oob_tcp_if_include cable --mca btl_tcp_if_include cable "$@"
