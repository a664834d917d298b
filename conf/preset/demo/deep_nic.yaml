# @package _global_
# python run.py experiment=deep_nic
defaults:
  - demo/_shared

model:
  depth: 3
  hidden_size: 128
  word_size: 32
  photo_every_step: true
