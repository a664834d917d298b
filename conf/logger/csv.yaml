# The default: logs/metrics.csv in the run's folder, step by step. It needs no account.
csv:
  _target_: tuwen.experiment.loggers.CSV
  save_dir: ${run_dir}
  name: logs
  version: ""
