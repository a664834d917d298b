# python run.py experiment=deep_nic trainer=mixed
# For a GPU without bfloat16; on others, precision=auto already mixes.
accelerator: gpu
precision: 16-mixed
