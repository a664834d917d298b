# @package _global_
# python run.py experiment=nic
defaults:
  - demo/_shared

model:
  hidden_size: 128
trainer:
  max_epochs: 16
