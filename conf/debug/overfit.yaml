# @package _global_
# python run.py experiment=deep_nic debug=overfit
# Trains and scores on the same few photos. A working model reproduces their captions.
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
