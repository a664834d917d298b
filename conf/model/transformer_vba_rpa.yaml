# python run.py experiment=transformer_vba_rpa
_target_: lightning_modules.transformer_vba_rpa.TransformerVBARPA
positions: relative  # absolute or none
max_distance: 8
vba_layers: last  # none, all, or layers counted from 1, such as 2 or [1,2]
depth: 4
encoder_depth: 4
heads: 8
hidden_size: 512
feedforward_size: 2048
dropout: 0.1
# Departures from the paper
norm_first: false
global_token: false
photo_dropout: 0.0
