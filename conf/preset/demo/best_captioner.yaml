# @package _global_
# python run.py experiment=best_captioner
defaults:
  - demo/_shared

model:
  hidden_size: 64
  feedforward_size: 128
  dropout: 0.0
  photo_dropout: 0.0
self_critical:
  after_epochs: 7
