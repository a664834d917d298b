# @package _global_
# python run.py -m study=dual_attention_baselines seed=0,1,2
# The paper's model and its four baselines.
defaults:
  - override /experiment: chinese_caption_dual_att

hydra:
  sweeper:
    params:
      experiment: cs_nic,soft_attention,sca_cnn,adaptive_attention,chinese_caption_dual_att
