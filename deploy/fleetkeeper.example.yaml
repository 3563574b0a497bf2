# The settings that most clusters touch. `fleetkeeper init` writes a shorter file for yours.
# Only provider.url is required. A line that is commented out shows an example, not a default.
# Durations are seconds, or text such as 90s, 10m or 1h30m. Paths are relative to this file.

state_dir: /var/lib/fleetkeeper

scheduler:
  kind: slurm
  # Draining takes root or Slurm's own user. The Compose file and the systemd unit set this themselves.
  change_prefix: [sudo, -n]

provider:
  kind: portal
  url: https://portal.example.org/api/autoscaling
  # Every scaling call replaces the password, so its folder must be writable. Store one with `fleetkeeper password`.
  password_file: /var/lib/fleetkeeper/cluster_pw.json
  # Needed unless the host is named bibigrid-master-<id>.
  #cluster_id: k3x9m2p7q4w8z5a

configurator:
  kind: ansible
  playbook_dir: ~/playbook

policy:
  # `speed` waits least and `economy` costs least. The keys below override the mode.
  mode: balanced
  #idle_timeout: 5m
  # Slurm puts jobs on cheap workers first, so that dear ones can go.
  prefer_cheap_nodes: true

  # Without a limit, only the cloud's quota bounds what the fleet can cost.
  #max_workers: 20
  #max_cost_per_hour: 2000
  #budget_per_month: 250000
  #timezone: Europe/Berlin
  # Without this, a budget is no cap: once it is spent, the present workers go on taking jobs.
  budget_action: drain
  # For each user separately. The first entry that matches counts, and an empty one means no limit. `accounts` is alike.
  #users:
  #  alice:
  #  "*": {max_cost_per_hour: 500, budget_per_month: 50000}

  #denied_flavors: ["* GPU *"]
  # Never counted, drained or deleted.
  #ignore_workers: [bibigrid-worker-k3x9m2p7q4w8z5a-0]

fleet:
  # After this many boot failures in a row, nothing is launched until `fleetkeeper start`.
  protected_after: 10
  # Without it, a stop waits until the running jobs end.
  #stop_grace: 12h

logs:
  level: info

# For Prometheus. alerts.yaml has rules to go with it.
#metrics:
#  address: 127.0.0.1:9464

# Called once for each thing that needs a person, and at 50 and 80% of a budget.
# The webhook suits Slack and Mattermost.
#notifications:
#  webhook: https://chat.example.org/hooks/secret
#  command: [mail, -s, fleetkeeper needs you, ops@example.org]
