# python run.py experiment=deep_nic backbone=alexnet
source: torchvision
name: alexnet
