#!/bin/bash
# A throw-away Slurm cluster of real daemons, kept in one folder.
#
#   rig.sh up       DIR [--acct] [--conf FILE] [--head NAME] [--sysroot ROOT] [--overlay] [--bind FOLDER]...
#   rig.sh add-node DIR NAME [--cpus 28] [--mem 64000] [--tmp MB] [--gres gpu:a100:2,shard:8]
#                            [--layout 2:7:2] [--features a,b] [--spec "KEY=VALUE..."] [--dynamic] [--ssh] [--no-join]
#   rig.sh del-node DIR NAME [--vm-only]
#   rig.sh exec     DIR COMMAND...      run a command on the head node
#   rig.sh on       DIR NAME COMMAND... run a command on a worker
#   rig.sh ctld     DIR start|stop|restart
#   rig.sh ssh-keys DIR                 make DIR/ssh now, and not with the first worker that needs it
#   rig.sh down     DIR                 stop everything; the folder and its logs stay
#
#   --acct     also run MariaDB and slurmdbd (sacct, QOS and association limits)
#   --conf     extra slurm.conf lines; they replace default lines with the same key
#   --head     the head node's host name; by default `head`
#   --sysroot  run the Slurm of another root file system (made with debootstrap; needs root)
#   --overlay  keep all changes to the root file system in memory, so that they end with the rig (needs root)
#   --bind     a folder of the host that stays visible under --sysroot or --overlay, at the same path
#   --gres     generic resources; those other than `gpu` must be in GresTypes (see --conf)
#   --layout   sockets, cores per socket and threads per core; by default each CPU is a socket
#   --spec     more keys for the node's line, such as MemSpecLimit=4000
#   --dynamic  join with `slurmd -Z`; without it, slurm.conf is rewritten and slurmctld restarted
#   --ssh      run sshd on the worker: `ssh -F DIR/ssh/config NAME` works from the head node
#   --no-join  boot the machine only; DIR/nodes/NAME/start-slurmd starts its slurmd later
#   --vm-only  pull the plug without telling Slurm
#
# A program that already runs on the head node calls _add-node, _del-node and _ctld instead.
#
# The head and every worker have their own network, host name, mount and PID namespaces, joined
# by a bridge with no route out. So no port can clash, rigs can run side by side, and ending one
# process ends a whole "machine". DIR/bin holds squeue, scontrol, ... wrappers that work from
# outside. Without root the rig uses a user namespace. Keep DIR short (socket paths), no spaces.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
NET=192.0.2

die() { echo "rig: $*" >&2; exit 1; }
wait_for() { # SECONDS WHAT COMMAND...
    local end=$((SECONDS + $1)) what=$2; shift 2
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < end)) || die "timed out waiting for $what; see $DIR/log"
        sleep 0.1
    done
}
# A pid file holds "PID START_TIME", so that a recycled pid is never signalled or entered.
started() { local s; s=$(cat "/proc/$1/stat" 2>/dev/null) || return 1; set -- ${s##*) }; [[ $1 != Z ]] && echo "${20}"; }
remember() { echo "$2 $(started "$2")" >"$1"; }
alive() { local p t; [[ -f $1 ]] && read -r p t <"$1" && [[ -n $t && $(started "$p") == "$t" ]] && echo "$p"; }
gone() { ! alive "$1"; }
stop() { local p; if p=$(alive "$1"); then kill "-$2" "$p"; wait_for 60 "pid $p to end" gone "$1"; fi; rm -f "$1"; }
daemon() { # NAME COMMAND...
    local name=$1; shift
    # A daemon that crashes dumps its core where it runs: beside its log, and not in the caller's folder.
    setsid env -C "$DIR/log" $AS_USER "$@" </dev/null >>"$DIR/log/$name.out" 2>&1 &
    remember "$DIR/run/$name.id" $!
}
boot() { # PID_FILE LOG UNSHARE_FLAGS INIT_ARGS...: start a machine and note its init process
    local file=$1 log=$2 flags=$3; shift 3
    setsid unshare $flags --net --uts --mount --pid --fork --kill-child --mount-proc \
        bash "$DIR/rig.sh" "$@" </dev/null >>"$log" 2>&1 &
    local parent=$!
    wait_for 10 "namespaces" pgrep -P $parent
    remember "$file" "$(pgrep -P $parent)"
}
idle() { while :; do sleep 3600 & wait $! || true; done; } # PID 1 has to reap orphans
on_head() {
    local p; p=$(alive "$DIR/run/head.id") || die "no rig is running in $DIR"
    local wd=$PWD; [[ -d /proc/$p/root$wd ]] || wd=$DIR
    exec nsenter -t "$p" ${AS_USER:+--user --preserve-credentials} --net --uts --mount --pid \
        env -C "$wd" SLURM_CONF="$DIR/etc/slurm.conf" PATH="$RIG_PATH" "$@"
}
inside() { (on_head bash "$DIR/rig.sh" "$@"); }
slurm() { $AS_USER "$@"; }
ctld_up() { slurm scontrol ping | grep -q UP; }
ctld_start() { daemon slurmctld slurmctld -D; wait_port slurmctld 6817; wait_for 60 slurmctld ctld_up; }
ctld_stop() { stop "$DIR/run/slurmctld.id" TERM; }
settled() { gone "$DIR/run/$1.id" || ss -Hltn "sport = :$2" | grep -q .; }
wait_port() { # DAEMON PORT
    wait_for 60 "$1" settled "$1" "$2"
    alive "$DIR/run/$1.id" >/dev/null || die "$1 ended: $(tail -n 3 "$DIR/log/$1.out")"
}
node_ready() { slurm scontrol -o show node "$1" | grep -E ' State=(IDLE|MIXED|ALLOCATED)' | grep -qv NOT_RESPONDING; }

write_conf() {
    local major; major=$(slurmctld -V | sed -E 's/.* ([0-9]+)\..*/\1/')
    # slurmd loads a cgroup plugin even when nothing uses it, and the v2 plugin wants systemd.
    if ((major >= 24)); then echo CgroupPlugin=disabled; else echo CgroupPlugin=cgroup/v1; fi >"$DIR/etc/cgroup.conf"
    {
        cat <<END
ClusterName=rig
SlurmctldHost=$HEAD($NET.1)
SlurmUser=$RIG_USER
SlurmdUser=$RIG_USER
AuthType=auth/munge
AuthInfo=socket=$DIR/run/munge.sock
StateSaveLocation=$DIR/state
SlurmdSpoolDir=$DIR/spool
SlurmctldPidFile=$DIR/run/slurmctld.pid
SlurmdPidFile=$DIR/nodes/%n/slurmd.pid
SlurmctldLogFile=$DIR/log/slurmctld.log
SlurmdLogFile=$DIR/log/slurmd-%n.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
GresTypes=gpu
SlurmdParameters=config_overrides
ReturnToService=2
MaxNodeCount=250
TreeWidth=65533
SlurmctldParameters=cloud_reg_addrs
SchedulerParameters=batch_sched_delay=0,sched_interval=2,bf_interval=2
MaxArraySize=100001
MaxJobCount=200000
KillWait=2
DebugFlags=NO_CONF_HASH
NodeName=dummy[1-4] NodeAddr=$NET.[251-254] CPUs=128 RealMemory=1000000 TmpDisk=1000000 Gres=gpu:a100:8 State=DOWN Reason=placeholder
PartitionName=main Nodes=ALL Default=YES MaxTime=UNLIMITED State=UP
END
        if [[ -n $ACCT ]]; then cat <<END
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=$HEAD
AccountingStoragePass=$DIR/run/munge.sock
AccountingStorageTRES=gres/gpu
END
        fi
    } | awk -F= 'FILENAME != "-" { own[$1]; extra = extra $0 "\n"; next } !($1 in own)
                 END { printf "%s", extra }' "$DIR/etc/extra.conf" - >"$DIR/etc/slurm.conf"
    echo "Include $DIR/etc/nodes.conf" >>"$DIR/etc/slurm.conf"
    echo "# written by rig.sh" | tee "$DIR/etc/nodes.conf" >"$DIR/etc/gres.conf"
}

make_ssh_keys() {
    [[ ! -e $DIR/ssh/id ]] || return 0
    for k in id host; do ssh-keygen -q -t ed25519 -N '' -C rig -f "$DIR/ssh/$k"; done
    echo "* $(cat "$DIR/ssh/host.pub")" >"$DIR/ssh/known_hosts"
    printf '%s\n' "IdentityFile $DIR/ssh/id" "IdentitiesOnly yes" "BatchMode yes" \
        "UserKnownHostsFile $DIR/ssh/known_hosts" >"$DIR/ssh/config"
    # With the user's own HOME, each login would run their .bashrc, and a killed machine leave its locks there.
    printf '%s\n' "HostKey $DIR/ssh/host" "AuthorizedKeysFile $DIR/ssh/id.pub" "StrictModes no" \
        "PasswordAuthentication no" "PidFile none" "Subsystem sftp internal-sftp" \
        "PermitUserRC no" "SetEnv SLURM_CONF=$SLURM_CONF HOME=$DIR/ssh" >"$DIR/ssh/sshd_config"
}

start_accounting() {
    local opts=(--no-defaults --datadir="$DIR/db" --tmpdir="$DIR/run" --user="$RIG_USER" --innodb-log-file-size=8M
                --innodb-flush-log-at-trx-commit=0 --innodb-doublewrite=0 --debug-no-sync)
    slurm mariadb-install-db "${opts[@]}" --skip-test-db >"$DIR/log/mariadb-install.out" 2>&1
    daemon mariadb mariadbd "${opts[@]}" --socket="$DIR/run/db.sock" --bind-address=127.0.0.1 \
        --pid-file="$DIR/run/db.pid" --skip-grant-tables
    wait_port mariadb 3306
    (umask 077; cat >"$DIR/etc/slurmdbd.conf" <<END
AuthType=auth/munge
AuthInfo=socket=$DIR/run/munge.sock
DbdHost=$HEAD
SlurmUser=$RIG_USER
PidFile=$DIR/run/slurmdbd.pid
LogFile=$DIR/log/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=$RIG_USER
END
    )
    daemon slurmdbd slurmdbd -D
    wait_port slurmdbd 6819
    slurm sacctmgr -i add cluster rig >/dev/null
}

(($# >= 2)) || { sed -n '2,/^set /{/^#/s/^# \?//p}' "$0" >&2; exit 2; }
CMD=$1 DIR=$(realpath -m "$2"); shift 2
if [[ $CMD != up ]]; then
    [[ -f $DIR/rig.env ]] || die "$DIR is not a rig folder"
    . "$DIR/rig.env"
fi
case $CMD in add-node | del-node | on)
    [[ ${1:-} =~ ^[a-z][a-z0-9-]*$ && $1 != head && $1 != dummy* ]] || die "bad node name '${1:-}'" ;;
esac

case $CMD in
up)
    ACCT='' HEAD=head OVERLAY='' SYSROOT='' BINDS=() EXTRA=/dev/null AS_USER='' RIG_USER=$(id -un) RIG_PATH=$PATH
    while (($#)); do case $1 in
        --acct) ACCT=1; shift ;;
        --conf) EXTRA=$2; shift 2 ;;
        --head) HEAD=$2; shift 2 ;;
        --overlay) OVERLAY=1; shift ;;
        --sysroot) SYSROOT=$(realpath -e "$2"); shift 2 ;;
        --bind) BINDS+=("$(realpath -e "$2")"); shift 2 ;;
        *) die "unknown option $1" ;;
    esac; done
    [[ $DIR =~ ^[A-Za-z0-9/._-]{1,45}$ ]] || die "use a folder path of at most 45 plain characters"
    [[ ! -e $DIR || -z $(ls -A "$DIR") ]] || die "$DIR is not empty"
    # The namespaces are set up as a pretend root, but Slurm must see the real uid:
    # as uid 0 it calls setgroups(), which a user namespace forbids.
    ((EUID == 0)) || AS_USER="unshare --map-user=$EUID --map-group=$(id -g)"
    mkdir -p "$DIR"/{bin,etc,log,nodes,run,spool,ssh,state}; chmod 755 "$DIR"
    install -m 755 "$0" "$DIR/rig.sh"; cat "$EXTRA" >"$DIR/etc/extra.conf"
    declare -p ACCT HEAD OVERLAY SYSROOT BINDS AS_USER RIG_USER RIG_PATH >"$DIR/rig.env"
    printf '127.0.0.1 localhost\n%s.1 %s\n' $NET "$HEAD" >"$DIR/etc/hosts"
    for c in sacct sacctmgr sbatch scancel scontrol sdiag sinfo squeue srun; do
        printf '#!/bin/sh\nexec %s/rig.sh exec %s %s "$@"\n' "$DIR" "$DIR" $c >"$DIR/bin/$c"
        chmod +x "$DIR/bin/$c"
    done
    trap 'bash "$DIR/rig.sh" down "$DIR"' EXIT
    boot "$DIR/run/head.id" "$DIR/log/head.out" "${AS_USER:+--map-root-user}" _head "$DIR"
    wait_for 10 "the head node" test -e "$DIR/run/ready"
    inside _up "$DIR"
    trap - EXIT ;;
_head)
    if [[ -n $OVERLAY ]]; then
        L=${DIR%/*}/layers; mkdir "$L"; mount -t tmpfs tmpfs "$L"; mkdir "$L"/{upper,work,root}
        mount -t overlay -o "xino=on,lowerdir=${SYSROOT:-/},upperdir=$L/upper,workdir=$L/work" throw-away "$L/root"
        SYSROOT=$L/root
    fi
    if [[ -n $SYSROOT ]]; then
        mount --bind "$SYSROOT" "$SYSROOT"; mkdir -p "$SYSROOT/.old"
        for d in /dev /sys /proc "${BINDS[@]}" "$DIR"; do mkdir -p "$SYSROOT$d"; mount --rbind "$d" "$SYSROOT$d"; done
        cd "$SYSROOT"; pivot_root . .old; cd /; hash -r; umount -l /.old; touch /etc/hosts
    fi
    hostname "$HEAD"; mount --bind "$DIR/etc/hosts" /etc/hosts
    ip link set lo up; ip link add br0 type bridge
    ip link set br0 address 02:00:00:00:01:00 # else it changes as workers come and go
    ip addr add $NET.1/24 dev br0; ip link set br0 up
    touch "$DIR/run/ready"; idle ;;
_up)
    (umask 077; head -c 128 /dev/urandom >"$DIR/etc/munge.key")
    daemon munged munged -F --force --socket="$DIR/run/munge.sock" --key-file="$DIR/etc/munge.key" \
        --pid-file="$DIR/run/munged.pid" --seed-file="$DIR/run/munge.seed"
    wait_for 10 munged test -S "$DIR/run/munge.sock"
    write_conf
    [[ -z $ACCT ]] || start_accounting
    ctld_start ;;
add-node | del-node | ctld | ssh-keys) inside "_$CMD" "$DIR" "$@" ;;
_ssh-keys) make_ssh_keys ;;
_add-node)
    NAME=$1 CPUS=28 MEM=64000 TMP=0 GRES='' LAYOUT='' FEATURES='' MORE='' DYNAMIC='' SSH='' JOIN=1; shift
    while (($#)); do case $1 in
        --cpus) CPUS=$2; shift 2 ;;
        --mem) MEM=$2; shift 2 ;;
        --tmp) TMP=$2; shift 2 ;;
        --gres) GRES=$2; shift 2 ;;
        --layout) LAYOUT=$2; shift 2 ;;
        --features) FEATURES=$2; shift 2 ;;
        --spec) MORE=$2; shift 2 ;;
        --dynamic) DYNAMIC=1; shift ;;
        --ssh) SSH=1; shift ;;
        --no-join) JOIN=''; shift ;;
        *) die "unknown option $1" ;;
    esac; done
    N=$DIR/nodes/$NAME
    exec 9>"$DIR/run/lock"; flock 9
    gone "$N/init.id" >/dev/null || die "$NAME is already running"
    IP=$(awk -v n="$NAME" '$2 == n { print $1 }' "$DIR/etc/hosts") # a name keeps its address
    if [[ -z $IP ]]; then
        IP=$NET.$(wc -l <"$DIR/etc/hosts"); ((${IP##*.} < 246)) || die "out of addresses"
        echo "$IP $NAME" >>"$DIR/etc/hosts"
    fi
    rm -rf "$N"; mkdir -p "$N/spool"
    IFS=: read -r SOCKETS CORES THREADS <<<"${LAYOUT:-$CPUS:1:1}"
    SPEC="CPUs=$CPUS Boards=1 SocketsPerBoard=$SOCKETS CoresPerSocket=$CORES ThreadsPerCore=$THREADS"
    SPEC+=" RealMemory=$MEM TmpDisk=$TMP"
    SPEC+="${GRES:+ Gres=$GRES}${FEATURES:+ Feature=$FEATURES}${MORE:+ $MORE}"
    sed -i "/^NodeName=$NAME /d" "$DIR/etc/gres.conf"
    for EACH in ${GRES//,/ }; do
        IFS=: read -ra G <<<"$EACH"; AMOUNT=Count=${G[-1]}
        if [[ ${G[0]} == gpu ]]; then # a GPU without a File= is ignored; any file will do
            touch $(seq -f "$N/gpu%g" 0 $((G[-1] - 1))); AMOUNT="File=$N/gpu[0-$((G[-1] - 1))]"
        fi
        echo "NodeName=$NAME Name=${G[0]} ${G[2]:+Type=${G[1]} }$AMOUNT" >>"$DIR/etc/gres.conf"
    done
    # Leave the session before forking: else the hang-up of `ssh -t` can reach slurmd first.
    printf '#!/bin/sh\nSLURM_CONF=%s setsid -w setsid -f %s -D %s </dev/null >>%s 2>&1\n' "$SLURM_CONF" \
        "$(command -v slurmd)" "${DYNAMIC:+-Z --conf '$SPEC'}" "$DIR/log/slurmd-$NAME.out" >"$N/start-slurmd"
    chmod +x "$N/start-slurmd"
    boot "$N/init.id" "$DIR/log/$NAME.out" "" _worker "$DIR" "$NAME" 9>&-
    wait_for 10 "$NAME to boot" test -e "$N/ready"
    P=$(alive "$N/init.id"); ON="nsenter -t $P --net --uts --mount --pid"
    ip link del "v${IP##*.}" 2>/dev/null || true
    ip link add "v${IP##*.}" type veth peer name eth0 address "$(printf 02:00:00:00:00:%02x "${IP##*.}")" netns "$P"
    ip link set "v${IP##*.}" master br0 up
    $ON sh -c "ip link set lo up && ip addr add $IP/24 dev eth0 && ip link set eth0 up"
    if [[ -n $SSH ]]; then
        make_ssh_keys
        $ON sh -c 'mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd &&
                   echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start'
        $ON $AS_USER "$(command -v sshd)" -f "$DIR/ssh/sshd_config" -E "$DIR/log/sshd-$NAME.log" 9>&-
    fi
    [[ -n $JOIN ]] || { echo "$IP"; exit; }
    if [[ -z $DYNAMIC ]]; then
        sed -i "/^NodeName=$NAME /d" "$DIR/etc/nodes.conf"
        echo "NodeName=$NAME NodeAddr=$IP $SPEC" >>"$DIR/etc/nodes.conf"
        ctld_stop; ctld_start 9>&-
    fi
    exec 9>&-
    $ON $AS_USER "$N/start-slurmd"
    wait_for 30 "$NAME to register" node_ready "$NAME"
    echo "$IP" ;;
_worker) # slurmd's sockets are named after the node; a second copy of the name would make their path too long
    hostname "$1"; mount --bind "$DIR/nodes/$1/spool" "$DIR/spool"; touch "$DIR/nodes/$1/ready"; idle ;;
_del-node)
    exec 9>"$DIR/run/lock"; flock 9
    stop "$DIR/nodes/$1/init.id" KILL
    [[ ${2:-} != --vm-only ]] || exit 0
    if grep -q "^NodeName=$1 " "$DIR/etc/nodes.conf"; then
        sed -i "/^NodeName=$1 /d" "$DIR/etc/nodes.conf" "$DIR/etc/gres.conf"
        ctld_stop; ctld_start 9>&-
    elif slurm scontrol show node "$1" >/dev/null 2>&1; then
        slurm scontrol update NodeName="$1" State=DOWN Reason=deleted # takes its jobs off it
        wait_for 30 "$1 to be deleted" slurm scontrol delete NodeName="$1"
    fi ;;
_ctld)
    case ${1:-} in
        start) ctld_start ;; stop) ctld_stop ;; restart) ctld_stop; ctld_start ;;
        *) die "ctld takes start, stop or restart" ;;
    esac ;;
exec) on_head $AS_USER "$@" ;;
on) inside _on "$DIR" "$@" ;;
_on)
    P=$(alive "$DIR/nodes/$1/init.id") || die "$1 is not running"; shift
    exec nsenter -t "$P" --net --uts --mount --pid $AS_USER "$@" ;;
down) stop "$DIR/run/head.id" KILL ;; # the kernel ends every process below it and frees the namespaces
*) die "unknown command $CMD" ;;
esac
