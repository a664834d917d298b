# tuwen train --config-dir conf experiment=gru data=named_folders data.root=PATH preset=cpu
_target_: named_folders.NamedFolders
name: named_folders
