# @package _global_
# python run.py experiment=story_lora data=vist data.root=PATH data.bad_files=skip preset=cpu
inputs: descriptions  # a description is far fewer tokens than a photo is
