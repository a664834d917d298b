# @package _global_
# python run.py -m study=dual_attention_threshold seed=0,1,2
# The probability above which the tagger gives a label.
defaults:
  - override /experiment: chinese_caption_dual_att

hydra:
  sweeper:
    params:
      tagger.threshold: 0.1,0.3,0.5,0.7,0.9
