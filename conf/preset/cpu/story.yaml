# @package _global_
# python run.py experiment=visual_story data=vist data.root=PATH preset=cpu
defaults:
  - /preset/cpu/_shared

backbone:
  grid_size: 1
model:
  freeze: [embeddings, feedforward]
  concept_embedding: bart
  graph_size: 256
relations:
  source: geometry
concepts:
  per_photo: 10
  min_count: 2
  max_words: 1000
knowledge:
  more_than: 1
  max_concepts: 20
  neighbour_room: 4
data:
  batch_size: 8
  eval_batch_size: 32
optimizer:
  lr: 0.002
scheduler:
  warmup_steps: 10
trainer:
  max_epochs: 6
