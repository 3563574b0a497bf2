# fleetkeeper beside Slurm on a head node; see docs/deploying.md.
# The defaults suit BiBiGrid. To change one, set its variable in a file named .env in this folder.
services:
  fleetkeeper:
    image: fleetkeeper:local
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        OWNER: ${OWNER:-ubuntu}
        OWNER_UID: ${OWNER_UID:-1000}
        OWNER_GID: ${OWNER_GID:-1000}
    restart: unless-stopped
    # Longer than provider.scaling_timeout: the reply to a scaling call holds the only copy of the next password.
    stop_grace_period: 11m

    # This makes `localhost` the head node, and gives the container its host name, which holds the cluster id.
    network_mode: host
    # Where Ansible runs in the container: to see, and wait for, a run that someone else has started.
    pid: host
    environment:
      # Slurm's commands run on the head node, so they always have the cluster's version, configuration and munge.
      FLEETKEEPER_SCHEDULER__COMMAND_PREFIX: '["fleetkeeper-on-head"]'
      FLEETKEEPER_SCHEDULER__CHANGE_PREFIX: '["fleetkeeper-on-head", "sudo", "-n"]'
      # The playbook runs on the head node too, with the cluster's own Ansible if there is one.
      FLEETKEEPER_CONFIGURATOR__HEAD_ADDRESS: ${HEAD_ADDRESS:-localhost}
      FLEETKEEPER_CONFIGURATOR__PLAYBOOK_DIR: ${PLAYBOOK_DIR:-/opt/playbook}

    # Only folders: the password, the status and the inventory are replaced by renaming, which a mounted file misses.
    volumes:
      - type: bind
        source: ${SETTINGS_DIR:-/etc/fleetkeeper}
        target: /etc/fleetkeeper
      - type: bind
        source: ${STATE_DIR:-/var/lib/fleetkeeper}
        target: /var/lib/fleetkeeper
      - type: bind
        source: ${PLAYBOOK_DIR:-/opt/playbook}
        target: ${PLAYBOOK_DIR:-/opt/playbook}
      - type: bind
        source: ${ANSIBLE_SETTINGS_DIR:-/etc/ansible}
        target: /etc/ansible
        read_only: true
      - type: bind
        source: ${SSH_DIR:-/home/ubuntu/.ssh}
        target: /home/${OWNER:-ubuntu}/.ssh
        read_only: true

    read_only: true
    tmpfs:
      - /tmp
      - /home/${OWNER:-ubuntu}:uid=${OWNER_UID:-1000},gid=${OWNER_GID:-1000},mode=700
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local
