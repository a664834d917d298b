# python run.py experiment=adding_problem data.length=500
_target_: datamodules.adding.AddingDataModule
name: adding
length: 100
sequences: 25000  # for training
held_out: 1000  # for validation, and as many for testing
