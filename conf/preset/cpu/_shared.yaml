# @package _global_
# Settings that the cpu presets share. With one backbone, they also share its cached features.
defaults:
  - /_choices: cpu_shared

backbone:
  image_size: null
  grid_size: 4
data:
  batch_unit: photo
  batch_size: 24
scheduler:
  warmup_steps: 100
trainer:
  gradient_clip_val: 1.0
