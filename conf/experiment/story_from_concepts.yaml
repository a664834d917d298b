# @package _global_
# python run.py experiment=story_from_concepts data=vist data.root=PATH preset=cpu
# The storyteller with concepts alone, from concepts.json in data.root. It opens no photo.
defaults:
  - visual_story

name: story_from_concepts
presets: story_from_concepts
visual: none
concepts:
  source: file
