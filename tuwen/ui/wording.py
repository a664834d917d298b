"""What the page says, in English and Chinese."""

from tuwen.vision import photos

LANGUAGES = ("en", "zh")
_TEXTS = {
    "captioner": ("Caption a photo", "图像描述"),
    "storyteller": ("Tell a story", "看图讲故事"),
    "painter": ("Draw from text", "文本生成图像"),
    "model": ("Model", "模型"),
    "models": ("Models", "模型"),
    "photo": ("Photo, up to {megabytes} MB", "照片（不超过 {megabytes} MB）"),
    "album": ("One to {most} photos, in order", "1 至 {most} 张照片（按顺序）"),
    "drop": ("Drop here, or click to choose", "拖到这里，或点击选择"),
    "earlier": ("Move earlier", "前移"),
    "later": ("Move later", "后移"),
    "remove": ("Remove", "移除"),
    "remove all": ("Remove all", "全部移除"),
    "prompt": ("Prompt", "提示词"),
    "own prompt": ("Leave empty for the model's own", "留空则使用模型自带的提示词"),
    "cut": (" [cut]", "［已截断］"),
    "captions": ("Captions", "描述"),
    "attention": ("Where each word of {model} looked", "{model} 的每个词关注的区域"),
    "labels": ("Predicted labels: {labels}", "预测的标签：{labels}"),
    "sentinel": (
        "The number is the sentinel: the weight on memory rather than a region.",
        "数字是哨兵权重，即该词依靠记忆而非图像区域的程度。",
    ),
    "save": ("Save", "保存"),
    "story": ("Story", "故事"),
    "scenes": ("Each photo's sentence", "每张照片的句子"),
    "what to draw": ("What to draw", "画什么"),
    "examples": ("Examples for birds", "birds 的示例"),
    "bird prompts": (
        "a small yellow bird with black wings|a red bird|a blue bird with a white belly",
        "一只黑色翅膀的黄色小鸟|一只红色的小鸟|一只白色肚子的蓝色小鸟",
    ),
    "english only": ("", "（仅英文）"),
    "about everyday": ("Any photo, in English.", "能描述各种照片。"),
    "about en": (
        "People, dogs and outdoor scenes, and little else. Fast, and shows where it looked.",
        "基本只认识人、狗和户外场景。速度快，能显示关注的区域。",
    ),
    "about zh": ("Everyday photos, in Chinese.", "用中文描述日常照片。"),
    "about zh_flickr8k": (
        "Like en, in Chinese.",
        "基本只认识人、狗和户外场景。用中文描述，能显示关注的区域。",
    ),
    "about narrator": (
        "Any photos, in English. On a CPU, it takes up to a minute for five.",
        "能为各种照片讲故事。在 CPU 上，五张照片最多约需一分钟。",
    ),
    "about vist": (
        "The paper's model, made small. It learned mostly from text, and may miss what is shown.",
        "论文模型的缩小版。主要从文本中学习，内容可能与照片不符。",
    ),
    "about birds": (
        "One bird at 64 px, from words for its colours and parts.",
        "只会画一只鸟（64 像素），可以写它的颜色和部位。",
    ),
    "trained on": ("Trained on the dataset “{dataset}”.", "在数据集“{dataset}”上训练。"),
    "pretrained": ("A pretrained model for general use.", "通用的预训练模型。"),
    "count": ("How many", "数量"),
    "seed": ("Seed", "随机种子"),
    "pictures": ("Pictures", "图像"),
    "caption it": ("Caption", "生成描述"),
    "tell it": ("Tell", "讲故事"),
    "draw it": ("Draw", "生成图像"),
    "download": (
        "Downloading {name} once: {megabytes:,} MB.",
        "正在下载 {name}（{megabytes:,} MB），只需下载一次。",
    ),
    "no model": ("Choose a model.", "请选择模型。"),
    "no photo": ("Add a photo first.", "请先上传照片。"),
    "no prompt": ("Say what to draw first.", "请先输入要画的内容。"),
    "bad seed": (
        "The seed is a whole number from 0 to {most:,}.",
        "随机种子须为 0 至 {most:,} 的整数。",
    ),
    "many photos": ("Give at most {most} photos.", "最多 {most} 张照片。"),
    "bad photo": ("{name} cannot be used: {reason}.", "无法使用 {name}：{reason}。"),
    photos.MISSING: (
        "it is no longer on the server. Add it again",
        "文件已不在服务器上，请重新上传",
    ),
    photos.EMPTY: ("it is empty. Choose another photo", "文件是空的，请换一张照片"),
    photos.NO_PICTURE: (
        "it is not a picture. Save it as JPEG or PNG",
        "不是图片，请另存为 JPEG 或 PNG",
    ),
    photos.DAMAGED: (
        "it is damaged. Copy it again from its source",
        "文件已损坏，请从原处重新复制",
    ),
    photos.TOO_LARGE: (
        f"{photos.TOO_LARGE}. Shrink it",
        f"超过 {photos.MAX_MEGAPIXELS} 百万像素的上限，请先缩小",
    ),
    "failure": (
        "{reason}",
        "模型无法运行：可能是文件不完整、下载失败，或它不支持这项任务或这个提示词。"
        "详情见运行 tuwen ui 的终端。",
    ),
    "unexpected": (
        "Something went wrong. Try again, or see the terminal that runs tuwen ui.",
        "出现意外错误。请重试，或查看运行 tuwen ui 的终端。",
    ),
    "no known word": (
        "The model knows none of these words. Describe what its training captions describe.",
        "模型不理解这段话。请描述它训练过的事物：birds 只会画鸟，可以写鸟的颜色和部位。",
    ),
    "unknown words": ("The model does not know: {words}", "模型不认识这些词：{words}"),
    "unread words": (
        "The prompt is longer than the model reads. These words were cut: {words}",
        "提示词超过了模型能读取的长度，这些词被截去：{words}",
    ),
    "full disk": (
        "The server's disk is full. Free some space there, and try again.",
        "服务器的磁盘已满，请清理后重试。",
    ),
    "password": (
        "Other machines can reach this page, so it asks for a password.\n"
        "User: {user}\nPassword: {password}",
        "其他机器可以访问本页，因此需要密码。\n用户名：{user}\n密码：{password}",
    ),
    "no password": (
        "Reload, and give the user and the password that tuwen ui printed when it started.",
        "请刷新本页，并输入 tuwen ui 启动时显示的用户名和密码。",
    ),
    "not shared": (
        "Gradio gave no public address. Check the connection, or use --host in place of --share.",
        "Gradio 未能提供公开地址。请检查网络连接，或用 --host 代替 --share。",
    ),
    "busy port": (
        "Cannot listen on {address}: another program has that port, or the address is not this "
        "machine's. Choose another --port or --host, or leave them out.",
        "无法监听 {address}：端口已被占用，或地址不属于本机。请改用其他 --port 或 --host。",
    ),
    # The browser shows these by itself: see page.js and picker.js.
    "upload at work": ("Uploading…", "正在上传…"),
    "captioner at work": ("Captioning…", "正在生成描述…"),
    "storyteller at work": ("Telling the story…", "正在讲故事…"),
    "painter at work": ("Drawing…", "正在生成图像…"),
    "seconds": ("{seconds} s", "{seconds} 秒"),
    "close": ("Close", "关闭"),
    "one photo": (
        "This tab captions one photo at a time, so it took the first.",
        "这里一次只描述一张照片，已使用第一张。",
    ),
    "full album": (
        "A story has at most {most} photos, so {name} and any after it were not added.",
        "一个故事最多 {most} 张照片，{name} 及其后的照片未添加。",
    ),
    "no upload": ("{name} could not be uploaded. Try again.", "{name} 上传失败，请重试。"),
    "folder": (
        "{name} is a folder. Open it, and drop the photos themselves.",
        "{name} 是文件夹。请打开它，再拖入其中的照片。",
    ),
    "large file": (
        "{name} is over {megabytes} MB. Save a smaller copy.",
        "{name} 超过 {megabytes} MB，请另存一份较小的副本。",
    ),
    "expired": (
        "This picture is no longer on the server. Make it again, and then save it.",
        "这张图片已不在服务器上，请重新生成后再保存。",
    ),
    "stopped": (
        "The server does not answer. Start tuwen ui again, and reload this page.",
        "服务器没有响应。请重新运行 tuwen ui，然后刷新本页。",
    ),
    "restarted": (
        "The server has restarted, and keeps no uploads. Reload, and add the photos again.",
        "服务器已重启，上传的照片不再保留。请刷新本页，再重新上传。",
    ),
}


def wording(language: str) -> dict[str, str]:
    return {key: texts[LANGUAGES.index(language)] for key, texts in _TEXTS.items()}
