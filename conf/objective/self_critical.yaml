# @package _global_
# python run.py experiment=deep_nic init_from=RUN objective=self_critical
# Raises CIDEr directly. Give the experiment, data and preset that RUN was trained with.
defaults:
  - override /optimizer: adamw

self_critical:
  _target_: tuwen.captioning.self_critical.SelfCritical
  baseline: mean  # the mean reward of the photo's other samples; or greedy
  samples: 5  # for each photo
  temperature: 1.0  # of the samples; below 1 suits a model that had label smoothing
  after_epochs: 0  # epochs of cross-entropy first; above 0, init_from is not needed
  lr_scale: 1.0  # the share of optimizer.lr for the self-critical epochs
data:
  batch_unit: photo
  batch_size: 24
optimizer:
  lr: 0.0001
trainer:
  max_epochs: 3
