# @package _global_
# python run.py experiment=vlm_lora data=folder data.root=PHOTOS
# The experiment already suits a CPU, so nothing changes.
