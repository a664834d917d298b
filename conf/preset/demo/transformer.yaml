# @package _global_
# python run.py experiment=transformer_vba_rpa
defaults:
  - demo/_shared

model:
  depth: 2
  encoder_depth: 0
  heads: 4
  hidden_size: 64
  feedforward_size: 128
  dropout: 0.0
  norm_first: true
  global_token: true
