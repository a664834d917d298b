# @package _global_
# python run.py experiment=deep_nic debug=profile
# Prints where the time of a short epoch goes.
trainer:
  max_epochs: 1
  limit_train_batches: 20
  limit_val_batches: 2
  profiler: simple
scoring:
  meteor: false
