# @package _global_
# python run.py experiment=visual_story
defaults:
  - /preset/demo/_shared

backbone:
  grid_size: 1
  finetune: false
model:
  module:
    bart_lr_scale: 1.0
  bart: null
  bart_sizes:
    d_model: 64
    encoder_layers: 1
    decoder_layers: 2
    encoder_attention_heads: 4
    decoder_attention_heads: 4
    encoder_ffn_dim: 128
    decoder_ffn_dim: 128
    dropout: 0.0
    init_std: 0.1
  concept_size: 32
  graph_size: 32
detector:
  source: shapes
relations:
  source: geometry
  hidden_size: 64
  lr: 0.003
concepts:
  source: detector
knowledge:
  more_than: 5
  max_concepts: 4
  neighbour_room: 1
data:
  eval_batch_size: 64
trainer:
  max_epochs: 6
  check_val_every_n_epoch: 3
search:
  max_length: 12
  beam_size: 1
  sample: false
  temperature: 1.0
  top_k: 0
  top_p: 1.0
  no_repeat_ngram: 0
