"""The words that tuwen itself puts in a table or a figure, in English and Chinese."""

import math
from collections.abc import Iterable
from enum import StrEnum

from tuwen.metrics.titles import TITLES, figure_style

COST_TITLES = {
    "parameters": "parameters",
    "flops": "GFLOPs",
    "seconds": "seconds a photo",
    "minutes": "training minutes",
    "epoch_seconds": "seconds an epoch",
}
FIGURE_TITLES = {**TITLES, **COST_TITLES, "accuracy": "Accuracy"}
STYLES = {
    "accuracy": ".2f",
    "parameters": ",.0f",
    "flops": ".3g",
    "seconds": ".3g",
    "minutes": ".1f",
    "epoch_seconds": ".1f",
}

CHINESE = {
    # Columns and axes
    "Model": "模型",
    "name": "实验",
    "seeds": "种子数",
    "parameters": "参数量",
    "seconds a photo": "单张耗时/s",
    "training minutes": "训练时间/min",
    "seconds an epoch": "每轮耗时/s",
    "Accuracy": "准确率/%",
    "Words": "平均词数",
    "Different words": "平均不同词数",
    "Type-token ratio": "TTR",
    "Repetition": "重复率",
    "Precision": "精确率",
    "Recall": "召回率",
    "MSE": "均方误差",
    **{f"Fréchet distance ({name})": f"Fréchet 距离（{name}）" for name in ("dinov2", "tiny")},
    **{f"Kernel distance ({name})": f"核距离（{name}）" for name in ("dinov2", "tiny")},
    "Δ {} (95% CI)": "Δ{}（95% CI）",
    "Epoch": "训练轮次",
    "Training {}": "训练集 {}",
    "Validation {}": "验证集 {}",
    "accuracy (%)": "准确率/%",
    "loss": "损失",
    "generator loss": "生成器损失",
    "discriminator loss": "判别器损失",
    "Reference": "参考",
    "[cut]": "［截断］",
    "Predicted labels: {}": "预测标签：{}",
    "Bars: the weight on memory rather than a region": "色条：视觉哨兵的权重",
    # Cells
    "{} of {} seeds": "{}/{}",
    "refused": "设置无效",
    "failed": "失败",
    # Notes
    "Scores are on the test split of {}.": "在 {} 测试集上的结果。",
    "Scores are on the val split of {}.": "在 {} 验证集上的结果。",
    "Mean ± standard deviation over seeds.": "表中为各随机种子的均值 ± 标准差。",
    "Mean ± standard deviation over {} seeds.": "表中为 {} 个随机种子的均值 ± 标准差。",
    "Each row is one run.": "每行为单次运行的结果。",
    "The best mean is in bold.": "最优结果加粗表示。",
    "Accuracy is that of the next word, on the val split.": "准确率指验证集上的逐词预测准确率。",
    "Δ is the difference from {}.": "Δ 为与“{}”的差值。",
    "Welch's t-test over seeds, p < 0.05, uncorrected": (
        "对随机种子做 Welch t 检验，p < 0.05，未作多重比较校正"
    ),
    "* Differs from {} ({}).": "* 表示与“{}”差异显著（{}）。",
    "No difference from {} is significant ({}).": "各行与“{}”均无显著差异（{}）。",
    "A score that varies over the seeds of neither row is not tested.": (
        "两行的某项指标均不随种子变化时，不作检验。"
    ),
    "The rows differ in {}: {}.": "各行的 {} 不同：{}。",
    "GFLOPs are for a photo, with the search, at two for each multiply-add: a run's "
    "mean over {} test outputs, whose length affects it.": (
        "GFLOPs 按单张图片计，含搜索过程，一次乘加计两次运算；"
        "每次运行取 {} 个测试输出的均值，受输出长度影响。"
    ),
    "† Quoted as published, and not ranked.": "† 表示引自文献，不参与排序。",
    **dict.fromkeys(["thread", "threads"], "线程"),
    "Timed on {}.": "耗时的测量环境：{}。",
    "{} was refused before training: {}": "{} 的设置无效，未训练：{}",
    "{} failed with seed {}: {}": "{} 在随机种子为 {} 时失败：{}",
}


def style_of(key: str, means: Iterable[float]) -> str:
    """The format of a score or a cost, with the same decimals all down its column."""
    style = STYLES.get(key) or figure_style(key)
    if not style.endswith("g"):
        return style
    powers = [math.floor(math.log10(abs(mean))) for mean in means if 0 < abs(mean) < math.inf] or [
        0
    ]
    # The largest mean gets the style's significant digits, and the smallest at least two.
    return f".{max(0, int(style[1:-1]) - 1 - max(powers), 1 - min(powers))}f"


def in_shown_units(key: str, value: float) -> float:
    return value / 1e9 if key == "flops" else value


class Language(StrEnum):
    EN = "en"
    ZH = "zh"

    def say(self, english: str, *values: object) -> str:
        """What has no translation, such as BLEU or a user's own score, stays as it is."""
        text = CHINESE.get(english, english) if self is Language.ZH else english
        return text.format(*values) if values else text

    def title_of(self, key: str, for_print: bool = True) -> str:
        """Of a column. In print, our own words get a capital."""
        title = self.say(FIGURE_TITLES.get(key, key))
        is_ours = key in (*COST_TITLES, "name", "seeds")
        return title[0].upper() + title[1:] if for_print and is_ours else title

    def sentences(self, parts: list[str]) -> str:
        return " ".join(parts).replace("。 ", "。")
