# @package _global_
# Settings that the demo presets share: nothing is downloaded, and a run takes about a minute.
defaults:
  - /_choices: demo_shared

backbone:
  image_size: null
  grid_size: null
data:
  batch_unit: photo
text:
  min_count: 1
optimizer:
  lr: 0.004
scheduler:
  warmup_steps: 20
trainer:
  max_epochs: 8
scoring:
  meteor: false
