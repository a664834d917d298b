# @package _global_
# The groups that preset/cpu/_shared chooses. They have their own file because plain
# hydra.compose cannot load a preset that chooses groups itself.
defaults:
  - override /backbone: dinov2_small
  - override /optimizer: adamw
  - override /scheduler: cosine
