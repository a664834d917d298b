# @package _global_
# python run.py experiment=best_captioner data=flickr8k data.root=PATH
# The experiment already suits a CPU, so nothing changes.
