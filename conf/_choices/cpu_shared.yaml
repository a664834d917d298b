# @package _global_
# Those of preset/cpu/_shared, which preset/cpu.yaml repeats for Hydra alone.
defaults:
  - override /backbone: dinov2_small
  - override /optimizer: adamw
  - override /scheduler: cosine
