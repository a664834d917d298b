"""Tiny image-to-text models of random weights, a family each."""

import peft
import torch
import transformers as t
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tuwen.pretrained.tiny import CHAT, WORDS

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
TEXT = SIZES | {"num_hidden_layers": 2, "initializer_range": 0.3}
VISION = SIZES | {"num_hidden_layers": 1, "image_size": 32, "patch_size": 8}
VISION["initializer_range"] = 0.3
SQUARE = {"height": 32, "width": 32}


def tokenizer(*more, is_bert=False, **named):
    words = ["<pad>", "</s>", "<unk>", "<s>", *more, *WORDS.split()]
    tokens = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    tokens.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    ends = {"eos_token": "</s>"}
    if is_bert:
        ends = {"cls_token": "<s>", "sep_token": "</s>"}
        tokens.post_processor = processors.BertProcessing(("</s>", 1), ("<s>", 3))
    own = t.PreTrainedTokenizerFast(
        tokenizer_object=tokens, pad_token="<pad>", unk_token="<unk>", **ends, **named
    )
    own.add_tokens(list(more), special_tokens=True)
    return own, {"vocab_size": len(words), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 3}


def idefics3():
    text, ids = tokenizer("<image>")
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    processor = t.Idefics3Processor(t.Idefics3ImageProcessor(**sizes), text, 4, CHAT)
    llama = TEXT | ids | {"model_type": "llama", "vocab_size": len(processor.tokenizer)}
    config = t.Idefics3Config(
        vision_config=VISION, text_config=llama, image_token_id=4, scale_factor=2, pad_token_id=0
    )
    return t.Idefics3ForConditionalGeneration(config), processor


def qwen2_vl():
    marks = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>"]
    text, ids = tokenizer(*marks)
    pixels = t.Qwen2VLImageProcessor(patch_size=4, min_pixels=64, max_pixels=2048)
    chat = CHAT.replace("<image>", "<|vision_start|><|image_pad|><|vision_end|>")
    processor = t.Qwen2VLProcessor(pixels, text, t.Qwen2VLVideoProcessor(), chat_template=chat)
    rope = {"rope_type": "default", "rope_theta": 10.0, "mrope_section": [2, 1, 1]}
    config = t.Qwen2VLConfig(
        vision_config={
            "depth": 1,
            "embed_dim": 16,
            "hidden_size": 16,
            "num_heads": 2,
            "patch_size": 4,
        },
        text_config=TEXT | ids | {"num_key_value_heads": 2, "rope_parameters": rope},
        image_token_id=4,
        vision_start_token_id=5,
        vision_end_token_id=6,
        video_token_id=7,
    )
    return t.Qwen2VLForConditionalGeneration(config), processor


def blip():
    text, ids = tokenizer(is_bert=True)
    config = t.BlipConfig(text_config=TEXT | ids | {"sep_token_id": 1}, vision_config=VISION)
    processor = t.BlipProcessor(t.BlipImageProcessor(size=SQUARE), text)
    return t.BlipForConditionalGeneration(config), processor


def git():
    text, ids = tokenizer(is_bert=True)
    pixels = t.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
    config = t.GitConfig(vision_config=VISION, **TEXT, **ids)
    return t.GitForCausalLM(config), t.GitProcessor(pixels, text)


def vit_gpt2():
    text, ids = tokenizer()
    decoder = t.GPT2Config(n_embd=16, n_layer=1, n_head=2, initializer_range=0.3, **ids)
    config = t.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        t.ViTConfig(**VISION), decoder
    )
    network = t.VisionEncoderDecoderModel(config)
    network.generation_config.decoder_start_token_id = 3
    return network, t.ViTImageProcessor(size=SQUARE), text


def paligemma():
    text, ids = tokenizer("<image>")
    text.bos_token, pixels = "<s>", t.SiglipImageProcessor(size=SQUARE, image_seq_length=16)
    processor = t.PaliGemmaProcessor(pixels, text)
    gemma = TEXT | ids | {"model_type": "gemma", "num_key_value_heads": 2, "head_dim": 8}
    gemma["vocab_size"] = len(processor.tokenizer)
    config = t.PaliGemmaConfig(
        vision_config=VISION,
        text_config=gemma,
        image_token_index=4,
        projection_dim=16,
        hidden_size=16,
    )
    return t.PaliGemmaForConditionalGeneration(config), processor


def blip2():
    text, ids = tokenizer("<image>")
    config = t.Blip2Config(
        vision_config=VISION,
        qformer_config=SIZES | {"num_hidden_layers": 1},
        text_config=ids
        | {
            "model_type": "opt",
            "hidden_size": 16,
            "ffn_dim": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "word_embed_proj_dim": 16,
        },
        num_query_tokens=2,
        image_token_index=4,
    )
    processor = t.Blip2Processor(t.BlipImageProcessor(size=SQUARE), text, num_query_tokens=2)
    return t.Blip2ForConditionalGeneration(config), processor


def florence2():
    named = {"bos_token": "<s>", "extra_special_tokens": {"image_token": "<image>"}}
    text, ids = tokenizer("<image>", **named)
    pixels = t.CLIPImageProcessor(size=SQUARE, do_center_crop=False, image_seq_length=17)
    stage = {"depths": 1, "patch_size": 8, "patch_stride": 8, "patch_padding": 0, "embed_dim": 16}
    stage |= {"patch_prenorm": False, "num_heads": 2, "num_groups": 2}
    half = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    bart = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in half.items()}
    bart |= {"model_type": "bart", "d_model": 16, "init_std": 0.3, "max_position_embeddings": 40}
    config = t.Florence2Config(
        vision_config={k: [v] for k, v in stage.items()} | {"projection_dim": 16, "window_size": 4},
        text_config=bart | ids | {"decoder_start_token_id": 3},
        image_token_id=4,
    )
    return t.Florence2ForConditionalGeneration(config), t.Florence2Processor(pixels, text)


def smolvlm2():
    text, ids = tokenizer("<image>")
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    pixels, video = t.SmolVLMImageProcessor(**sizes), t.SmolVLMVideoProcessor()
    llama = TEXT | ids | {"model_type": "llama"}
    config = t.SmolVLMConfig(
        vision_config=VISION, text_config=llama, image_token_id=4, scale_factor=2, pad_token_id=0
    )
    return t.SmolVLMForConditionalGeneration(config), t.SmolVLMProcessor(
        pixels, text, video, 4, CHAT
    )


# As Qwen3.5's: an answer follows a thought, which the prompt opens unless it is told not to.
THINKING_CHAT = (
    "{% for turn in messages %}{{ '<think> </think> ' if turn.role != 'user' }}"
    "{% for part in turn.content %}"
    "{{ part.text or '<|vision_start|><|image_pad|><|vision_end|>' }} {% endfor %}"
    "{{ ': ' if turn.role == 'user' else '</s>' }}{% endfor %}{% if add_generation_prompt %}"
    "<think> {{ '</think> ' if enable_thinking is false }}{% endif %}"
)


def qwen3_5():
    marks = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>"]
    text, ids = tokenizer(*marks)
    ids["vocab_size"] += text.add_tokens(["<think>", "</think>"])
    pixels = t.Qwen2VLImageProcessor(patch_size=4, min_pixels=64, max_pixels=2048)
    video = t.Qwen3VLVideoProcessor()
    processor = t.Qwen3VLProcessor(pixels, text, video, chat_template=THINKING_CHAT)
    rope = {"rope_type": "default", "rope_theta": 10.0, "mrope_section": [2, 1, 1]}
    linear = {f"linear_{name}": 8 for name in ("key_head_dim", "value_head_dim")}
    linear |= {f"linear_num_{name}_heads": 2 for name in ("key", "value")}
    layers = {"layer_types": ["linear_attention", "full_attention"], "num_key_value_heads": 2}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "out_hidden_size": 16}
    config = t.Qwen3_5Config(
        vision_config=vision | {"num_heads": 2, "patch_size": 4, "num_position_embeddings": 16},
        text_config=TEXT | ids | linear | layers | {"head_dim": 32, "rope_parameters": rope},
        image_token_id=4,
        vision_start_token_id=5,
        vision_end_token_id=6,
        video_token_id=7,
    )
    return t.Qwen3_5ForConditionalGeneration(config), processor


MORE_FAMILIES = {make.__name__: make for make in (paligemma, blip2, florence2, smolvlm2, qwen3_5)}
FAMILIES = {make.__name__: make for make in (idefics3, qwen2_vl, blip, git, vit_gpt2)}


def save_family(name, folder):
    torch.manual_seed(0)
    for part in (FAMILIES | MORE_FAMILIES)[name]():
        part.save_pretrained(folder)
    return folder


def save_peft_adapter(base, folder, **settings):
    """Of random weights, as plain peft saves it. Returns the adapted network."""
    settings = {"target_modules": r".*language_model.*\.[qv]_proj", "lora_alpha": 16} | settings
    network = t.AutoModelForImageTextToText.from_pretrained(base)
    tuned = peft.get_peft_model(network, peft.LoraConfig(init_lora_weights=False, **settings))
    tuned.save_pretrained(folder)
    return tuned.eval()


def save_models(folder, words):
    """A tiny CLIP and SigLIP, by their folders."""
    torch.manual_seed(0)
    text, ids = tokenizer("depicts", is_bert=True)
    text.add_tokens(words)
    ids["vocab_size"] = len(text)
    sizes = {"text_config": TEXT | ids | {"max_position_embeddings": 16}, "vision_config": VISION}
    clip = t.CLIPModel(t.CLIPConfig(**sizes))
    cropping = t.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
    siglip = t.SiglipModel(t.SiglipConfig(**sizes))
    squashing = t.SiglipImageProcessor(size=SQUARE)
    parts = {"clip": (clip, cropping), "siglip": (siglip, squashing)}
    for name, own in parts.items():
        for part in (*own, text):
            part.save_pretrained(folder / name)
    return {name: (folder / name, *own, text) for name, own in parts.items()}
