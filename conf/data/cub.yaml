# python run.py experiment=dfgan_cbam data=cub data.root=PATH
_target_: datamodules.cub.CubDataModule
name: cub
root: data/cub
language: en
val_classes: 15  # of the training classes, held out for validation
crop: true  # a GAN sees a square around the bird's box; captioners see the whole photo
tight_crop: false  # true: in training, with no room around the box
