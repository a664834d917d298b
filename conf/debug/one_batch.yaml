# @package _global_
# python run.py experiment=deep_nic debug=one_batch
# Runs every step, including the report, on one batch of a few photos.
data:
  max_photos: 8
text:
  min_count: 1
trainer:
  max_epochs: 1
  limit_train_batches: 1
  limit_val_batches: 1
scoring:
  meteor: false
tagger:
  min_count: 1
