# python run.py experiment=deep_nic data=coco data.root=PATH
_target_: datamodules.karpathy.CocoDataModule
name: coco
root: data/coco
language: en
