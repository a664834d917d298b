# python run.py experiment=deep_nic data=folder data.root=PATH preset=cpu
_target_: datamodules.folder.FolderDataModule
name: folder
language: auto
captions: null  # the file, from the root; by default it is looked for
images: null  # the photos' folder, from the root; by default the root, images/ or photos/
val_share: 0.1  # when the captions give no split
test_share: 0.1
question: null  # if the file answers several questions: words from the one that asks for captions, or a list
fields:  # which field of the captions' file has each role; by default found by their usual names
  image: null
  caption: null  # or a list
  split: null
  keep: null  # a field that is true for the rows to read
  drop: null  # a field that is true for the rows to leave out
  ignore: null  # a field, or a list, to ignore even if it has one of the usual names
