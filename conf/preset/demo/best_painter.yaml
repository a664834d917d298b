# @package _global_
# python run.py experiment=best_painter
defaults:
  - demo/gan

backbone:
  grid_size: null
model:
  discriminator_width: 16
  projection:
    name: test_resnet
    second: null
    pretrained: false
  code_size: 0
  semantic_code_size: 0
text_encoder:
  multilingual: null
trainer:
  max_epochs: 10
