# @package _global_
# python run.py -m study=transformer_vba_layers seed=0,1,2
# Where VBA goes, in the paper's four layers at any preset.
defaults:
  - override /experiment: transformer_vba_rpa

model:
  depth: 4
  positions: absolute
hydra:
  sweeper:
    params:
      model.vba_layers: none,1,2,3,4,all
