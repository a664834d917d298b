# python run.py experiment=deep_nic backbone=resnet50
source: timm
name: resnet50.a1_in1k
