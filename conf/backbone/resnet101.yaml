# python run.py experiment=deep_nic backbone=resnet101
source: torchvision
name: resnet101
