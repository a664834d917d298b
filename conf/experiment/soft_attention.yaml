# @package _global_
# python run.py experiment=soft_attention data=coco_cn data.root=PATH
# Soft attention: over the regions alone.
defaults:
  - chinese_caption_dual_att

name: soft_attention
model:
  channel_attention: false
  spatial_attention: true
  sentinel: false
  labels: false
  photo_every_step: true
  output_reads_hidden: true
