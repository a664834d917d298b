# @package _global_
# python run.py experiment=chinese_caption_dual_att
defaults:
  - demo/_shared

model:
  hidden_size: 128
  word_size: 64
  attention_size: 32
  channel_size: 8
  dropout: 0.0
tagger:
  share_backbone: true
  min_count: 1
  threshold: auto
  dropout: 0.0
  optimizer: adam
  lr: 0.004
  max_epochs: 4
