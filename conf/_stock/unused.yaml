# @package _global_
# run.py's choice.
