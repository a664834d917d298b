# @package _global_
# python run.py experiment=best_captioner
defaults:
  - demo/transformer

model:
  photo_dropout: 0.0
self_critical:
  after_epochs: 7
