# @package _global_
# python run.py -m study=dual_attention_parts seed=0,1,2
# Adaptive attention, with and without channel attention and labels.
defaults:
  - override /experiment: chinese_caption_dual_att

hydra:
  sweeper:
    params:
      model.channel_attention: false,true
      model.labels: false,true
