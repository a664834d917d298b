# @package _global_
# python run.py experiment=story_from_concepts data=vist data.root=PATH preset=cpu
defaults:
  - cpu/story

knowledge:
  max_concepts: 6
  neighbour_room: 2
data:
  batch_size: 16
scheduler:
  warmup_steps: 30
trainer:
  max_epochs: 1
