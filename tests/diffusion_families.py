"""Tiny pipelines of diffusers with random weights. Each word is a token."""

import torch
import transformers as t
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = "a red green blue circle square bird zebra on the left right there is"
SPECIAL = {"pad_token": "<pad>", "bos_token": "<s>", "unk_token": "<unk>", "eos_token": "</s>"}
CLIP_TOKENS, WIDTH = 12, 16
LAYERS = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def tokenizer(max_length, template="<s> $A </s>"):
    numbers = {word: n for n, word in enumerate([*SPECIAL.values(), *WORDS.split()])}
    words = Tokenizer(models.WordLevel(numbers, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing(template, None, [("<s>", 1), ("</s>", 3)])
    return t.PreTrainedTokenizerFast(tokenizer_object=words, model_max_length=max_length, **SPECIAL)


def clip():
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 3, "vocab_size": 32}
    sizes = {"hidden_size": WIDTH, "max_position_embeddings": CLIP_TOKENS, **LAYERS}
    encoder = t.CLIPTextModel(t.CLIPTextConfig(**ids, **sizes))
    return {"text_encoder": encoder, "tokenizer": tokenizer(CLIP_TOKENS)}


def autoencoder(d):
    return d.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 2,
        up_block_types=["UpDecoderBlock2D"] * 2,
        block_out_channels=[8, 8],
        norm_num_groups=4,
        shift_factor=0.1,
    )


def stable_diffusion(d):
    """A U-Net, a scheduler that adds noise at each step, and a safety checker that passes all."""
    from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker

    unet = d.UNet2DConditionModel(
        sample_size=8,
        down_block_types=["DownBlock2D", "CrossAttnDownBlock2D"],
        up_block_types=["CrossAttnUpBlock2D", "UpBlock2D"],
        block_out_channels=[8, 8],
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=WIDTH,
        attention_head_dim=2,
    )
    vision = {"hidden_size": WIDTH, "image_size": 16, "patch_size": 8, **LAYERS}
    return d.StableDiffusionPipeline(
        vae=autoencoder(d),
        unet=unet,
        scheduler=d.EulerAncestralDiscreteScheduler(steps_offset=1),
        safety_checker=StableDiffusionSafetyChecker(t.CLIPConfig(vision_config=vision)),
        feature_extractor=t.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16),
        **clip(),
    )


def flux(d):
    """A transformer, flow matching, and two text encoders, of which T5 reads more."""
    transformer = d.FluxTransformer2DModel(
        in_channels=16,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=8,
        num_attention_heads=2,
        joint_attention_dim=WIDTH,
        pooled_projection_dim=WIDTH,
        axes_dims_rope=[2, 2, 4],
        guidance_embeds=True,
    )
    sizes = {"d_model": WIDTH, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    return d.FluxPipeline(
        vae=autoencoder(d),
        transformer=transformer,
        scheduler=d.FlowMatchEulerDiscreteScheduler(),
        text_encoder_2=t.T5EncoderModel(t.T5Config(vocab_size=32, **sizes)),
        tokenizer_2=tokenizer(512, "$A </s>"),
        **clip(),
    )


def save_pipeline(family, folder, **options):
    import diffusers

    torch.manual_seed(0)
    {"stable_diffusion": stable_diffusion, "flux": flux}[family](diffusers).save_pretrained(
        folder, **options
    )
    return folder
