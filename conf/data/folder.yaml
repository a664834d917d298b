# python run.py experiment=deep_nic data=folder data.root=PATH preset=cpu
_target_: datamodules.folder.FolderDataModule
name: folder
language: auto
captions: null  # the file, from the root; by default it is looked for
images: null  # the photos' folder, from the root; by default the root, images/ or photos/
val_share: 0.1  # when the captions give no split
test_share: 0.1
text_only: false  # with bad_files=skip, a storyteller also trains on stories that lack photos
fields:  # of the captions' file; by default they are found by their usual names
  image: null
  caption: null  # or a list
  split: null
