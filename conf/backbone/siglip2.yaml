# python run.py experiment=best_captioner backbone=siglip2
# Its text tower reads many languages.
source: transformers
name: google/siglip2-base-patch16-224
