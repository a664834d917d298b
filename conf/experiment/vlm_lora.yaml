# @package _global_
# python run.py experiment=vlm_lora data=folder data.root=PHOTOS
# Not from a paper: LoRA on a pretrained vision-language model. See docs/pretrained.md.
defaults:
  - override /model: vlm_lora
  - override /optimizer: adamw
  - override /scheduler: cosine

name: vlm_lora
task: vlm
presets: vlm_lora
data:
  batch_unit: photo
  batch_size: 2
  eval_batch_size: 8
optimizer:
  lr: 0.001
scheduler:
  warmup_steps: 20
  warmup_share: 0.1
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
search:
  beam_size: 1
  max_length: 1000  # in tokens; it only stops a model that would never end
  no_repeat_ngram: null  # null, here and below, takes the base model's own value
  repetition_penalty: null
