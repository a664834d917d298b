# python run.py experiment=deep_nic
_target_: datamodules.demo.DemoDataModule
name: demo
photos: 1500
