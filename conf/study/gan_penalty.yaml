# @package _global_
# python run.py -m study=gan_penalty seed=0,1,2
# With and without the matching-aware gradient penalty.
defaults:
  - override /experiment: dfgan_cbam

hydra:
  sweeper:
    params:
      model.penalty: true,false
