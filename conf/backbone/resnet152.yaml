# python run.py experiment=deep_nic backbone=resnet152
source: torchvision
name: resnet152
