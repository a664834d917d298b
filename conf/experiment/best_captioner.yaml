# @package _global_
# python run.py experiment=best_captioner data=flickr8k data.root=PATH
# Not from a paper: our best captioner for a CPU and a few thousand photos. See docs/better_captions.md.
defaults:
  - override /model: transformer_vba_rpa
  - override /backbone: siglip
  - override /optimizer: adamw
  - override /scheduler: cosine

name: best_captioner
presets: best_captioner
init_lr: 0.0001
label_smoothing: 0.1
weight_averaging: 0.998
backbone:
  grid_size: 7
data:
  batch_unit: photo
  batch_size: 24
model:
  positions: absolute
  vba_layers: none
  depth: 2
  encoder_depth: 0
  heads: 4
  hidden_size: 256
  feedforward_size: 768
  dropout: 0.2
  photo_dropout: 0.3
  norm_first: true
  global_token: true
optimizer:
  lr: 0.0015
  weight_decay: 0.1
scheduler:
  warmup_steps: 100
  warmup_share: 0.1
self_critical:
  _target_: tuwen.captioning.self_critical.SelfCritical
  baseline: mean
  samples: 5
  temperature: 0.7
  after_epochs: 10
  lr_scale: 0.13
trainer:
  max_epochs: 16
  gradient_clip_val: 1.0
callbacks:
  early_stopping:
    patience: 16  # a plateau before the self-critical epochs must not end the run
search:
  length_penalty: 0.5
# With sentences that have no photos, there is no self-critical phase, and each setting here takes
# its second value if it still has its first.
with_sentences:
  monitor: [val/cider, val/loss]  # on a few validation photos, CIDEr chooses an epoch by chance
  trainer:
    max_epochs: [16, 10]
  search:
    no_repeat_ngram: [0, auto]  # 1 for Chinese, and otherwise 2
