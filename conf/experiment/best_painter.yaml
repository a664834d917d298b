# @package _global_
# python run.py experiment=best_painter data=cub data.root=PATH
# Not from a paper: a projected GAN for a CPU and a few thousand photos. See docs/better_pictures.md.
defaults:
  - override /model: dfgan_cbam
  - override /backbone: resnet18  # which the text encoder is trained against
  - override /optimizer: adam_gan
  - override /scheduler: cosine
  - override /callbacks: pictures

name: best_painter
presets: best_painter
crop_room: 1
backbone:
  grid_size: 4
model:
  image_size: 64
  width: 24
  noise_size: 128
  conditioning_augmentation: false
  cbam: false
  gates: false
  noise_in_blocks: true
  batch_norm: true
  light_blocks: true
  discriminator: projected
  projection:
    name: convnext_tiny.in12k_ft_in1k
    second: efficientnet_b0.ra_in1k
  matching_weight: 0.5
  code_size: 64
  semantic_code_size: 48
  typical_share: 0.2
  discriminator_width: 64
  discriminator_lr_scale: 1.0
  penalty: false
  augment: [brightness, translation]
  average: 0.998
text_encoder:
  standardize: true
  multilingual: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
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
  max_epochs: 12
  check_val_every_n_epoch: 2
  gradient_clip_val: null
scoring:
  network: dinov2
  samples: 1000
  val_samples: 300
  r_precision_samples: 300
