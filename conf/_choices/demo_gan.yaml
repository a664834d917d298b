# @package _global_
# Those of preset/demo/gan, which preset/demo.yaml repeats for Hydra alone.
defaults:
  - override /backbone: tiny_cnn
