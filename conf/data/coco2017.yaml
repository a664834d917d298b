# python run.py experiment=dfgan_cbam data=coco2017 data.root=PATH
_target_: datamodules.coco2017.Coco2017DataModule
name: coco2017
root: data/coco
language: en
val_share: 0.04  # of train2017; val2017 is the test split
