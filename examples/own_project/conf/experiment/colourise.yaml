# @package _global_
# tuwen train --config-dir conf experiment=colourise
defaults:
  - override /model: colourise

name: colourise
task: colourise
tasks:
  colourise:
    _target_: colourise.ColouriseTask
    seed: ${seed}
    optimizer: ${optimizer}
    scheduler: ${scheduler}
monitor: val/loss
callbacks:
  samples: null  # which prints captions
