# python run.py experiment=deep_nic backbone=inception_v3
source: torchvision
name: inception_v3
