# python run.py experiment=chinese_caption_dual_att data=coco_cn data.root=PATH
_target_: datamodules.coco_cn.CocoCNDataModule
name: coco_cn
root: data/coco
language: zh
captions: both  # written, or translated (the test references only)
