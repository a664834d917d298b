# @package _global_
# The groups that preset/cpu/gan chooses. They have their own file because plain
# hydra.compose cannot load a preset that chooses groups itself.
defaults:
  - override /backbone: resnet18  # not DINOv2, which gives the scores
  - override /scheduler: cosine
