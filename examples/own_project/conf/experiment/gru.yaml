# @package _global_
# tuwen train --config-dir conf experiment=gru
defaults:
  - override /model: gru

name: gru
