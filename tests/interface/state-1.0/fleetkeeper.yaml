state_dir: state
provider:
  url: https://portal.example.org/api/autoscaling
  cluster_id: k3x9m2p7q4w8z5a
policy:
  mode: economy
  idle_timeout: 1h30m
