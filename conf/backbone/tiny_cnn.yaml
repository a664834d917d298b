# python run.py experiment=deep_nic backbone=tiny_cnn
source: tuwen
name: tiny_cnn
pretrained: false
finetune: true
