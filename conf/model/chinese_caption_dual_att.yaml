# @package _global_
# python run.py experiment=chinese_caption_dual_att
model:
  _target_: lightning_modules.chinese_caption_dual_att.ChineseCaptionDualAtt
  channel_attention: true
  spatial_attention: true
  sentinel: true
  labels: true  # the tagger's labels initialise the LSTM
  photo_every_step: true  # equation 4
  hidden_size: 512
  word_size: 512
  attention_size: 512
  channel_size: 512
  dropout: 0.5
  # Departures from the paper
  output_reads_hidden: false
  photo_dropout: 0.0

tagger:
  module:
    _target_: lightning_modules.tagger.TaggerModule
  min_count: 6  # a noun or verb must occur this often in the training captions to be a label
  threshold: 0.9  # or auto: the best F1 on validation
  share_backbone: false  # use the captioner's backbone in place of the one below
  backbone:
    _target_: tuwen.vision.backbone.Backbone
    source: torchvision
    name: alexnet
    pretrained: true
    weights: null
    image_size: 256
    finetune: true
    precision: ${backbone.precision}
  hidden_size: 0  # of a layer before the output; 0 is none
  dropout: 0.5
  optimizer: sgd  # or adam
  lr: 0.001
  batch_size: 32
  max_epochs: 30
  patience: 3
  seed: 0
