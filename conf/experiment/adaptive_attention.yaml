# @package _global_
# python run.py experiment=adaptive_attention data=coco_cn data.root=PATH
# Adaptive attention: over the regions and a visual sentinel.
defaults:
  - chinese_caption_dual_att

name: adaptive_attention
model:
  channel_attention: false
  spatial_attention: true
  sentinel: true
  labels: false
  photo_every_step: true
  output_reads_hidden: true
