# @package _global_
# python run.py experiment=nic data=flickr8k data.root=PATH preset=cpu
defaults:
  - cpu/_shared

model:
  dropout: 0.3
  photo_dropout: 0.2
optimizer:
  lr: 0.002
  weight_decay: 0.1
trainer:
  max_epochs: 6
