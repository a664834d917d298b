defaults:
  - /compose_an_own_experiment_with/tuwen.experiment.composition.ConfigLoader
