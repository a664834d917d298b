# python run.py experiment=adding_problem model.cell=lstm
_target_: lightning_modules.adding_problem.AddingProblem
cell: indrnn  # lstm, gru or rnn
depth: 1
hidden_size: 128
