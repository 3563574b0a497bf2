#!/bin/bash
# Sets the rig's throw-away root up as BiBiGrid leaves a head node, and installs fleetkeeper as the manual does.
#
#   head.sh RIG_FOLDER CHECKOUT
set -euo pipefail
rig=$1 checkout=$2
built=$checkout/.cache/bibigrid
[[ $(findmnt --noheadings --output=SOURCE /) == throw-away ]] || { echo "This is no throw-away root." >&2; exit 1; }
bind() { mkdir -p "$2"; mount --bind -o "${3:-ro}" "$1" "$2"; }

sed -i -E '/^(ubuntu|ansible|alice):|^[^:]*:x:100[01]:/d' /etc/passwd /etc/shadow /etc/group /etc/gshadow
rm -rf /home/ubuntu
groupadd --gid 1000 ubuntu
groupadd --gid 1001 alice
useradd --uid 1001 --gid alice alice
groupadd ansible
useradd --uid 1000 --gid ubuntu --groups ansible --password '*' --shell /bin/bash --create-home ubuntu
printf 'Defaults !pam_session\nubuntu ALL=(ALL) NOPASSWD: ALL\n' >/etc/sudoers.d/ubuntu
install -d -m 700 -o ubuntu -g ubuntu /home/ubuntu/.ssh
install -m 600 -o ubuntu -g ubuntu "$rig/ssh/id" /home/ubuntu/.ssh/id_ecdsa
install -m 600 -o ubuntu -g ubuntu "$rig/ssh/id.pub" /home/ubuntu/.ssh/authorized_keys
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/sshd
$(command -v sshd) -f /dev/null -h "$rig/ssh/host" -E "$rig/log/sshd-head.log" -o 'Subsystem sftp internal-sftp'

uname -n >/etc/hostname
# The machine that runs the tests may be a container, but a head node is none.
rm -f /.dockerenv
rm -rf /etc/slurm
ln -s "$rig/etc" /etc/slurm
printf '#!/bin/sh\necho "$1" >>%s/power-saving\n' "$rig" | install /dev/stdin /usr/local/bin/note-power-saving

bind "$built/bibigrid-venv" /opt/bibigrid-venv
bind "$built/collections" /usr/share/ansible/collections
chown -R ubuntu:ubuntu "$rig/playbook" "$rig/fleetkeeper"
bind "$rig/playbook" /opt/playbook rw
ln -s /opt/playbook /home/ubuntu/playbook
install -D -m 644 /opt/playbook/ansible.cfg /etc/ansible/ansible.cfg

bind "$built/fleetkeeper" /opt/fleetkeeper
# The checkout may have changed since `prepare`.
for package in /opt/fleetkeeper/lib/python*/site-packages/{controller,adapters}; do
    bind "$checkout/${package##*/}" "$package"
done
ln -sf /opt/fleetkeeper/bin/fleetkeeper /usr/local/bin/
install "$checkout/deploy/fleetkeeper-on-head" /usr/local/bin/
rm -rf /etc/fleetkeeper
install -d -o ubuntu -g ubuntu /etc/fleetkeeper
bind "$rig/fleetkeeper/state" /var/lib/fleetkeeper rw
