# @package _global_
# python run.py experiment=story_lora data=vist data.root=PATH data.bad_files=skip
# Not from a paper: LoRA on a pretrained vision-language model, for stories. See docs/narrator.md.
defaults:
  - override /model: story_lora
  - override /optimizer: adamw
  - override /scheduler: cosine

name: story_lora
presets: story_lora
monitor: val/loss  # the CIDEr of sampled stories is too noisy to select the best epoch
data:
  batch_size: 2
  eval_batch_size: 4
  text_only: true  # with bad_files=skip, a missing photo's description stands in for it
optimizer:
  lr: 0.0005
scheduler:
  warmup_steps: 20
  warmup_share: 0.1
trainer:
  max_epochs: 1
  gradient_clip_val: 1.0
search:
  max_length: 60  # tokens in a sentence
  beam_size: 1
  no_repeat_ngram: 4
  best_of: 8
  sample: true
  temperature: 0.5
  top_k: 50
  top_p: 0.9
