# @package _global_
# python run.py -m study=gan_parts seed=0,1,2
# DF-GAN, with and without CBAM and conditioning augmentation.
defaults:
  - override /experiment: dfgan_cbam

hydra:
  sweeper:
    params:
      model.cbam: false,true
      model.conditioning_augmentation: false,true
