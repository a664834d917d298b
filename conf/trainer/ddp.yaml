# python run.py experiment=deep_nic trainer=ddp trainer.devices=2
strategy: ddp
devices: auto  # every GPU; on a CPU, give the number of processes
