# @package _global_
# python run.py experiment=visual_story data=vist data.root=PATH visual_genome=PATH
defaults:
  - override /model: visual_story
  - override /backbone: resnet152
  - override /optimizer: adamw
  - override /scheduler: cosine

name: visual_story
presets: story
monitor: val/loss  # the CIDEr of sampled stories is too noisy to select the best epoch
backbone:
  grid_size: 1  # only each region's global vector is read
data:
  batch_size: 16
  eval_batch_size: 8
optimizer:
  lr: 0.0005
scheduler:
  warmup_steps: 500
trainer:
  max_epochs: 10
  gradient_clip_val: 1.0
search:
  max_length: 40  # tokens in a sentence
  sample: true
  temperature: 0.7
  top_k: 50
  top_p: 0.9
  no_repeat_ngram: 4
