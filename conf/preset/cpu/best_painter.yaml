# @package _global_
# python run.py experiment=best_painter data=cub data.root=PATH
# The experiment already suits a CPU, so nothing changes.
