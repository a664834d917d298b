# @package _global_
# python run.py experiment=transformer data=coco data.root=PATH
# The plain Transformer: the paper's Abs_Pr.
defaults:
  - transformer_vba_rpa

name: transformer
model:
  positions: absolute
  vba_layers: none
