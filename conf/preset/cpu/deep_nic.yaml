# @package _global_
# python run.py experiment=deep_nic data=flickr8k data.root=PATH preset=cpu
defaults:
  - cpu/_shared

model:
  tune_word2vec: true
  photo_every_step: true
  residual: true
  dropout: 0.1
  photo_dropout: 0.3
optimizer:
  lr: 0.002
  weight_decay: 0.1
trainer:
  max_epochs: 5
