# @package _global_
# python run.py experiment=dfgan_cbam data=cub data.root=PATH preset=cpu
# docs/gan.md lists these departures from the paper.
defaults:
  - /_choices: cpu_gan

crop_room: 1
backbone:
  grid_size: 4
model:
  image_size: 64
  width: 16
  noise_size: 64
  gates: false
  noise_in_blocks: true
  batch_norm: true
  light_blocks: true
  discriminator: projected
  discriminator_width: 64
  discriminator_lr_scale: 1.0
  matching_weight: 0.5
  code_size: 48
  typical_share: 0.2
  penalty_every: 8
  augment: [brightness, translation]
  average: 0.998
text_encoder:
  standardize: true
  word_size: 128
  size: 128
  dropout: 0.3
  max_epochs: 30
  patience: 5
data:
  batch_size: 16
optimizer:
  lr: 0.001
  betas: [0.0, 0.99]
trainer:
  max_epochs: 10
  check_val_every_n_epoch: 2
scoring:
  network: dinov2
  samples: 1000
  val_samples: 300
  r_precision_samples: 300
