# @package _global_
# python run.py -m study=deep_nic_batch_norm seed=0,1,2
# Whether batch norm lets plain SGD run at 0.2.
defaults:
  - override /experiment: deep_nic
  - override /optimizer: sgd

optimizer:
  weight_decay: 0.0
hydra:
  sweeper:
    params:
      model.batch_norm: true,false
      optimizer.lr: 0.2,0.02,0.002
