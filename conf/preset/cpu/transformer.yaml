# @package _global_
# python run.py experiment=transformer_vba_rpa data=flickr8k data.root=PATH preset=cpu
defaults:
  - cpu/_shared

model:
  depth: 2
  encoder_depth: 1
  heads: 4
  hidden_size: 256
  feedforward_size: 1024
  norm_first: true
  global_token: true
  photo_dropout: 0.2
optimizer:
  lr: 0.0015
  weight_decay: 0.1
trainer:
  max_epochs: 7
search:
  length_penalty: 0.5
