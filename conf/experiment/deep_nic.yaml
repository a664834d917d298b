# @package _global_
# python run.py experiment=deep_nic data=coco data.root=PATH
defaults:
  - override /model: deep_nic
  - override /backbone: inception_v3
  - override /optimizer: sgd

name: deep_nic
presets: deep_nic
backbone:
  grid_size: 1  # only the global vector is read, so keep the cache small
optimizer:
  lr: 0.2
