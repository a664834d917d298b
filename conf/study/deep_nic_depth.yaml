# @package _global_
# python run.py -m study=deep_nic_depth seed=0,1,2
# Decoders of one to eight layers.
defaults:
  - override /experiment: deep_nic

hydra:
  sweeper:
    params:
      model.depth: 1,2,3,4,5,6,7,8
