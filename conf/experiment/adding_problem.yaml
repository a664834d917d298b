# @package _global_
# python run.py experiment=adding_problem
# Deep-NIC's test of a cell's memory, on generated numbers.
defaults:
  - override /model: adding_problem
  - override /data: adding
  - override /optimizer: adam

name: adding_problem
task: adding
presets: adding
monitor: val/mse
monitor_mode: min
data:
  batch_size: 50
  eval_batch_size: 250
optimizer:
  lr: 0.02
trainer:
  precision: 32-true  # bfloat16 is too coarse for the sums
  max_epochs: 40
callbacks:
  early_stopping: null  # a cell may stay at chance for long, and then learn
  samples: null
