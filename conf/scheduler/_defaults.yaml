# Settings of every schedule. Gradients are clipped by trainer.gradient_clip_val.
_target_: tuwen.training.optimization.Schedule
kind: ???
warmup_steps: 0  # the rate rises linearly over this many steps
warmup_share: null  # limits the warm-up to this share of all steps, which suits a small dataset
every_epochs: 8  # for step: the rate is multiplied by factor this often
factor: 0.8
