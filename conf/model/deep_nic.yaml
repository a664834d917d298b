# python run.py experiment=deep_nic
_target_: lightning_modules.deep_nic.DeepNIC
cell: indrnn  # lstm, gru or rnn
depth: 7
hidden_size: 512
batch_norm: true
recurrent_bound: 1.0  # the largest magnitude of IndRNN's recurrent weights
embedding: word2vec  # learned or one_hot
embedding_file: null  # word2vec or GloVe vectors; by default trained on the training captions
word_size: 256
# Departures from the paper
tune_word2vec: false
photo_every_step: false
residual: false
dropout: 0.0
photo_dropout: 0.0
