# @package _global_
# python run.py experiment=cs_nic data=coco_cn data.root=PATH
# CS-NIC: the photo's features initialise the LSTM, and there is no attention.
defaults:
  - chinese_caption_dual_att

name: cs_nic
model:
  channel_attention: false
  spatial_attention: false
  sentinel: false
  labels: false
  photo_every_step: false
  output_reads_hidden: true
