# @package _global_
defaults:
  - optional /_stock/stop@_a: ${oc.select:presets_of_${experiment},_own_experiment}
  - optional /_stock/stop@_b: preset_${preset}_on_${data}
  - optional /preset/@_global_: ${preset}/${oc.select:presets_of_${experiment},_own_experiment}
  - /_choices: null  # for a preset whose file has none to turn off
