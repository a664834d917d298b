# @package _global_
# python run.py experiment=adding_problem preset=cpu
model:
  hidden_size: 64
data:
  sequences: 10000
trainer:
  max_epochs: 10
