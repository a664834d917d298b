# @package _global_
# python run.py experiment=transformer_vba_rpa data=coco data.root=PATH
defaults:
  - override /model: transformer_vba_rpa
  - override /backbone: resnet101
  - override /optimizer: ranger
  - override /scheduler: step

name: transformer_vba_rpa
presets: transformer
optimizer:
  lr: 0.0004
scheduler:
  every_epochs: 8
  factor: 0.8
trainer:
  max_epochs: 30
callbacks:
  early_stopping:
    patience: 30  # the paper trains for all 30 epochs
