# python run.py experiment=deep_nic backbone=dinov2_small
source: transformers
name: facebook/dinov2-small
