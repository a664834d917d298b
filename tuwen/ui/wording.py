"""What the page says, in English and Chinese."""

LANGUAGES = ("en", "zh")
_TEXTS = {
    "captioner": ("Caption a photo", "图像描述"),
    "storyteller": ("Tell a story", "看图讲故事"),
    "painter": ("Draw from text", "文本生成图像"),
    "model": ("Model", "模型"),
    "models": ("Models", "模型"),
    "photo": ("Photo, up to {megabytes} MB", "照片（不超过 {megabytes} MB）"),
    "album": ("One to {most} photos, in order", "1 至 {most} 张照片（按顺序）"),
    "captions": ("Captions", "描述"),
    "attention": ("Where each word looked", "每个词关注的区域"),
    "story": ("Story", "故事"),
    "scenes": ("Each photo's sentence", "每张照片的句子"),
    "prompt": ("What to draw", "画什么"),
    "count": ("How many", "数量"),
    "seed": ("Seed", "随机种子"),
    "pictures": ("Pictures", "图像"),
    "caption it": ("Caption", "生成描述"),
    "tell it": ("Tell", "讲故事"),
    "draw it": ("Draw", "生成图像"),
    "no model": ("Choose a model.", "请选择模型。"),
    "no photo": ("Add a photo first.", "请先上传照片。"),
    "many photos": ("A story has at most {most} photos.", "一个故事最多 {most} 张照片。"),
    "bad photo": (
        "{name} cannot be used: {reason}.",
        "无法使用 {name}：文件已损坏、过大，或不是图片。（{reason}）",
    ),
    "no known word": (
        "The model knows none of these words. Use those of its training captions.",
        "模型不认识其中任何一个词，请使用训练描述中出现过的词。",
    ),
    "unknown words": ("The model does not know: {words}", "模型不认识这些词：{words}"),
}


def wording(language: str) -> dict[str, str]:
    return {key: texts[LANGUAGES.index(language)] for key, texts in _TEXTS.items()}
