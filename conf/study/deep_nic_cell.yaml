# @package _global_
# python run.py -m study=deep_nic_cell seed=0,1,2
# The cells, at one to three layers without batch norm.
defaults:
  - override /experiment: deep_nic

model:
  batch_norm: false
hydra:
  sweeper:
    params:
      model.cell: indrnn,lstm,gru,rnn
      model.depth: 1,2,3
