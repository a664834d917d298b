# @package _global_
# python run.py experiment=dfgan data=cub data.root=PATH
# The baseline: DF-GAN without the paper's two additions.
defaults:
  - dfgan_cbam

name: dfgan
model:
  conditioning_augmentation: false
  cbam: false
