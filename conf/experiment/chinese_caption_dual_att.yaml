# @package _global_
# python run.py experiment=chinese_caption_dual_att data=coco_cn data.root=PATH
defaults:
  - override /model: chinese_caption_dual_att
  - override /backbone: resnet101
  - override /optimizer: adam

name: chinese_caption_dual_att
presets: dual_attention
data:
  language: zh  # of the demo data; every other dataset gives its own
backbone:
  image_size: 256
text:
  min_count: 6
optimizer:
  lr: 0.0004
search:
  beam_size: 1
