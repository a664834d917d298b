# @package _global_
# python run.py experiment=adding_problem preset=demo
model:
  hidden_size: 32
data:
  sequences: 5000
trainer:
  max_epochs: 5
