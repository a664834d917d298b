# @package _global_
# python run.py experiment=deep_nic debug=overfit
# Scores the few photos that it trains on: a sound model gives their captions back.
data:
  max_photos: 8
  overfit: true
  augment: false
  batch_unit: photo
text:
  min_count: 1
scheduler:
  warmup_steps: 0
trainer:
  max_epochs: 200
  check_val_every_n_epoch: 25
callbacks:
  early_stopping: null
scoring:
  meteor: false
tagger:
  min_count: 1
