# @package _global_
# python run.py -m study=adding_depth seed=0,1,2
# Stacks of each cell, at both of the paper's rates: it lowers the rate from four layers up.
defaults:
  - override /experiment: adding_problem

hydra:
  sweeper:
    params:
      model.cell: rnn,lstm,indrnn
      model.depth: 1,2,3,4,5
      optimizer.lr: 0.02,0.0002
