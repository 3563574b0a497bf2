#!/bin/sh
# A worker's user data, which cloud-init runs as root at the first boot. fleetkeeper fills in the name and the size.
# Every job can read this file from the metadata service, so no secret belongs here, least of all the munge key.
set -eu

head=head

# Mount the shared file systems here, if the image's fstab does not: a job may start as soon as slurmd has.

# cloud-init mounts a flavor's ephemeral disk at /mnt.
scratch_mib=$(($(df --output=size -k /mnt | tail -n 1) / 1024))
node="CPUs=${cpus} RealMemory=${memory_mib} TmpDisk=$scratch_mib Feature=${flavor}"
[ "${gpus}" -eq 0 ] || node="$node Gres=gpu:${gpus}"

exec slurmd -Z -N "${name}" --conf-server "$head" --conf "$node"
