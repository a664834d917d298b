# python run.py experiment=deep_nic backbone=resnet18
source: timm
name: resnet18.a1_in1k
