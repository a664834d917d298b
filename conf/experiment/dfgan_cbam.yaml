# @package _global_
# python run.py experiment=dfgan_cbam data=cub data.root=PATH
defaults:
  - override /model: dfgan_cbam
  - override /backbone: inception_v3  # which the text encoder is trained against
  - override /optimizer: adam_gan
  - override /callbacks: pictures

name: dfgan_cbam
presets: gan
recipes:  # the paper's epochs and batch size for COCO; other data gets those for CUB
  coco: {epochs: 300, batch_size: 12}
  coco2017: ${recipes.coco}
data:
  batch_size: ${oc.select:recipes.${data.name}.batch_size,24}
trainer:
  max_epochs: ${oc.select:recipes.${data.name}.epochs,500}
  check_val_every_n_epoch: 10
  gradient_clip_val: null
