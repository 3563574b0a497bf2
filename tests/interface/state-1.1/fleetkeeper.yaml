state_dir: state
scheduler:
  reason_in_comment: true
pools:
  own:
    provider: {kind: none}
    configurator: {kind: none}
    max_workers: 2
  overflow:
    provider: {kind: none}
    configurator: {kind: none}
policy:
  currency: EUR
  timezone: Europe/Berlin
  max_worker_age: 1h
  budget_per_day: 30
  budget_action: drain
  users:
    cy: {budget_per_day: 0}
