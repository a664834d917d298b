# @package _global_
# python run.py -m study=transformer_positions seed=0,1,2
# Each kind of position, with and without VBA.
defaults:
  - override /experiment: transformer_vba_rpa

hydra:
  sweeper:
    params:
      model.positions: none,absolute,relative
      model.vba_layers: none,last
