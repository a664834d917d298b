# run.py takes preset=demo on the demo data. Hydra alone cannot.
defaults:
  - /name_the_preset_as_in/preset=demo
