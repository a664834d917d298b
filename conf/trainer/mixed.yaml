# python run.py experiment=deep_nic trainer=mixed
# For a GPU without bfloat16; on other GPUs, precision=auto already uses mixed precision.
accelerator: gpu
precision: 16-mixed
