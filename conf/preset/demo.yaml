# @package _global_
# For hydra.compose. _stock names the preset's file by interpolation, and such a file may choose no
# group, so that is done here.
defaults:
  - override /_choices: null
  - override /backbone: ${oc.select:demo_backbone_of_${oc.select:presets_of_${experiment}},tiny_cnn}.yaml
  - override /optimizer: ${oc.select:optimizer_of_${oc.select:presets_of_${experiment}},adamw}.yaml
  - override /scheduler: ${oc.select:scheduler_of_${oc.select:presets_of_${experiment}},cosine}.yaml
