# @package _global_
# python run.py experiment=sca_cnn data=coco_cn data.root=PATH
# SCA-CNN: attention over the channels, then over the regions.
defaults:
  - chinese_caption_dual_att

name: sca_cnn
model:
  channel_attention: true
  spatial_attention: true
  sentinel: false
  labels: false
  photo_every_step: true
  output_reads_hidden: true
