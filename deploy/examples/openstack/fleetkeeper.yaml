# A small Slurm cluster in an OpenStack project, whose workers join by their user data. See docs/openstack.md.

state_dir: /var/lib/fleetkeeper

scheduler:
  kind: slurm
  # Workers join within seconds of their boot, so the wait for the next look at the queue counts.
  poll_interval: 3s
  # Unless fleetkeeper runs as root or as Slurm's own user.
  #change_prefix: [sudo, -n]

provider:
  kind: openstack
  # The entry in the clouds.yaml that the dashboard offers with an application credential.
  cloud: openstack
  cluster_id: genomics
  image: worker
  network: cluster
  user_data_file: join.sh
  #key_name: admin
  # For flavors that have no disk of their own.
  #boot_volume_gib: 30

policy:
  mode: balanced
  max_workers: 10
  # Every flavor of the project may be bought, and the smallest that fits is.
  #denied_flavors: ["*gpu*"]
