# Workers from a program of your own; see docs/command.md.
state_dir: /var/lib/fleetkeeper

provider:
  kind: command
  program: ./my-cloud.py
  flavors:
    small: {cpus: 2, ram_gib: 4, price: 1}
    large: {cpus: 28, ram_gib: 64, price: 14}
    gpu.a100: {cpus: 8, ram_gib: 64, gpus: 1, price: 40}

policy:
  max_workers: 10
