# python run.py experiment=visual_story data=vist data.root=PATH
_target_: datamodules.vist.VistDataModule
name: vist
root: data/vist
language: en
text: text  # lower case, tokenised, with placeholders for names; or original_text
descriptions: captioner  # people: a storyteller is validated and tested on VIST's own descriptions, and opens no photo
