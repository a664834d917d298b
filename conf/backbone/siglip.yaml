# python run.py experiment=deep_nic backbone=siglip
source: transformers
name: google/siglip-base-patch16-224
