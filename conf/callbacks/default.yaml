# Turn one off with, for example, callbacks.early_stopping=null
best_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  dirpath: ${run_dir}/checkpoints
  filename: best
  monitor: ${monitor}
  mode: ${monitor_mode}
  enable_version_counter: false
last_checkpoint:  # without it, an interrupted run cannot resume
  _target_: tuwen.experiment.checkpoints.LastCheckpoint
  every_minutes: ${checkpoint_every_minutes}
  every_steps: ${checkpoint_every_steps}
  dirpath: ${run_dir}/checkpoints
  filename: last
  enable_version_counter: false
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: ${monitor}
  mode: ${monitor_mode}
  patience: 5
export:
  _target_: callbacks.export.Export
  folder: ${run_dir}/model
  monitor: ${monitor}
  mode: ${monitor_mode}
history:
  _target_: callbacks.history.History
  path: ${run_dir}/history.csv
samples:
  _target_: callbacks.samples.Samples
  count: 2
stop_on_nan:
  _target_: callbacks.stop_on_nan.StopOnNaN
validate_at_end:
  _target_: callbacks.validate_at_end.ValidateAtEnd
weight_averaging:  # keep it after export, so that the averaged weights are exported
  _target_: callbacks.weight_averaging.WeightAveraging
  decay: ${weight_averaging}
