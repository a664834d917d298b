# @package _global_
# The groups that preset/demo/_shared chooses. They have their own file because plain
# hydra.compose cannot load a preset that chooses groups itself.
defaults:
  - override /backbone: tiny_cnn
  - override /optimizer: adamw
  - override /scheduler: cosine
