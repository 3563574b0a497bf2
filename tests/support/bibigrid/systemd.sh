#!/bin/bash
# Boots a real systemd as process 1 of a container on the throw-away root, and returns when that has ended.
#
# It shares the head node's files and network. It knows only its journal and the units in /etc/systemd/system, which
# is emptied first, and it can change neither the kernel's settings nor the machine's devices.
set -euo pipefail
[[ $(findmnt --noheadings --output=SOURCE /) == throw-away ]] || { echo "This is no throw-away root." >&2; exit 1; }

if [[ $$ != 1 ]]; then
    # A control group below our own keeps it within the limits of whoever runs the tests.
    groups=$(mktemp -d)
    mount -t cgroup2 cgroup2 "$groups"
    group=$(mktemp -d "$groups$(sed -n 's/^0:://p' /proc/self/cgroup)/fleetkeeper-XXXXXX")
    trap 'find "$group" -depth -type d -delete' EXIT
    (echo $BASHPID >"$group/cgroup.procs"; exec unshare --cgroup --ipc --mount --pid --fork --mount-proc bash "$0")
    exit
fi

mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/dev
mount -t tmpfs -o mode=755 tmpfs /run/dev
cp -a /dev/{null,zero,full,random,urandom,tty} /run/dev
mount --move /run/dev /dev
mkdir /dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
ln -s pts/ptmx /dev/ptmx
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --bind -o ro /proc/sys /proc/sys

units=/etc/systemd/system
rm -rf $units
mkdir -p $units /run/no-generators
cp /lib/systemd/system/systemd-journald.{service,socket} $units
for target in sysinit basic shutdown network-online; do printf '[Unit]\nDefaultDependencies=no\n' >$units/$target.target; done
printf '[Unit]\nWants=systemd-journald.service\n' >$units/multi-user.target

exec setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio env -i container=other \
    SYSTEMD_UNIT_PATH=$units SYSTEMD_GENERATOR_PATH=/run/no-generators \
    /lib/systemd/systemd --system --unit=multi-user.target
