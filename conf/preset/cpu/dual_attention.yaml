# @package _global_
# python run.py experiment=chinese_caption_dual_att data=flickr8k_cn data.root=PATH preset=cpu
defaults:
  - cpu/_shared

model:
  word_size: 256
  attention_size: 96
  channel_size: 8
  dropout: 0.3
  photo_dropout: 0.2
tagger:
  share_backbone: true
  threshold: auto
  hidden_size: 512
  dropout: 0.3
  optimizer: adam
optimizer:
  lr: 0.002
  weight_decay: 0.1
trainer:
  max_epochs: 6
search:
  beam_size: 5
  length_penalty: 0.7
