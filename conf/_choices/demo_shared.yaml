# @package _global_
# Those of preset/demo/_shared, which preset/demo.yaml repeats for Hydra alone.
defaults:
  - override /backbone: tiny_cnn
  - override /optimizer: adamw
  - override /scheduler: cosine
