# @package _global_
# python run.py experiment=story_lora
inputs: pixels
prose: false
model:
  base: tiny_story_vlm
  precision: float32
  lora:
    rank: 16
    targets: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]
data:
  batch_size: 16
  eval_batch_size: 32
optimizer:
  lr: 0.005
trainer:
  max_epochs: 8
  check_val_every_n_epoch: 4
search:
  max_length: 12
  no_repeat_ngram: 0
  best_of: 1
  sample: false
  temperature: 1.0
  top_k: 0
  top_p: 1.0
scoring:
  meteor: false
