# @package _global_
# python run.py experiment=story_from_concepts
defaults:
  - demo/story
