# @package _global_
# python run.py -m study=adding_length seed=0,1,2
# Each recurrent cell at two sequence lengths.
defaults:
  - override /experiment: adding_problem

hydra:
  sweeper:
    params:
      data.length: 100,500
      model.cell: rnn,lstm,indrnn
