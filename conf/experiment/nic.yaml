# @package _global_
# python run.py experiment=nic data=coco data.root=PATH
# Deep-NIC's baseline: Vinyals et al. 2015, one LSTM and embeddings learned with it.
defaults:
  - override /model: deep_nic
  - override /backbone: inception_v3
  - override /optimizer: adam

name: nic
presets: nic
model:
  cell: lstm
  depth: 1
  batch_norm: false
  embedding: one_hot
backbone:
  grid_size: 1  # only the global vector is read, so keep the cache small
optimizer:
  lr: 0.0002
