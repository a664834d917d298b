_target_: colourise.Colourise
width: 32
