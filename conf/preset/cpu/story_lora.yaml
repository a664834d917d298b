# @package _global_
# python run.py experiment=story_lora data=vist data.root=PATH data.bad_files=skip preset=cpu
inputs: descriptions  # a third as many tokens as pixels are
data:
  max_photos: 100  # photo sequences, of each split
