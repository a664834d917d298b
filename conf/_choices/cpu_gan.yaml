# @package _global_
# Those of preset/cpu/gan, which preset/cpu.yaml repeats for Hydra alone.
defaults:
  - override /backbone: resnet18  # not DINOv2, which gives the scores
