# @package _global_
# A group from the command line comes again here, and so beats the preset and the study. For a
# file's choice this names NAME.yaml.yaml, which does not exist. The last / keeps the key apart.
defaults:
  - optional /data/@data: ${data}.yaml
  - optional /backbone/@backbone: ${oc.select:backbone,_none}.yaml
  - optional /optimizer/@optimizer: ${oc.select:optimizer,_none}.yaml
  - optional /scheduler/@scheduler: ${oc.select:scheduler,_none}.yaml
  - optional /trainer/@trainer: ${trainer}.yaml
  - optional /callbacks/@callbacks: ${callbacks}.yaml
  - optional /logger/@logger: ${logger}.yaml
  - optional /model/@model: ${model}${oc.select:${model}_is_global,''}.yaml
  - optional /model/@_global_: ${oc.select:${model}_is_global,none}
