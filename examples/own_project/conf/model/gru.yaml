_target_: gru.GRUCaptioner
hidden_size: 128
