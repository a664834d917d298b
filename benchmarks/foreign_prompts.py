"""Which prompts in other languages `birds` draws, and which it refuses as being off its subject.

python benchmarks/foreign_prompts.py
"""

import tuwen

BIRDS = [
    *("一只橙色的鸟", "灰色的鸟，黑色的头", "这是一只棕色的小鸟，胸前有斑点", "长嘴的白色大鸟"),
    *("一只黄肚子的鸟", "绿色的小鸟停在枝头", "一只全身黑色的鸟，眼睛是红色的", "藍色的小鳥"),
    *("一只燕子", "一只鹦鹉", "青い鳥", "黒い翼の黄色い鳥", "ein kleiner roter Vogel"),
    *("un oiseau blanc aux ailes grises", "un pájaro amarillo", "синяя птица"),
]
OTHERS = [
    *("一辆黄色的校车", "一只白色的小猫", "一只棕色的松鼠", "一盘寿司", "一座红色的房子"),
    *("一条蓝色的小鱼", "一只红色的瓢虫", "一只黄色的蜻蜓", "一个男人在打网球", "绿色的树叶"),
    *("一架有红色机翼的飞机", "一头黑白相间的奶牛", "白い犬", "ein blaues Fahrrad"),
    *("une fleur rouge", "un caballo negro"),
]


def main() -> None:
    painter = tuwen.load("birds", "cpu", kind="painter")
    for subject, prompts in (("birds", BIRDS), ("other things", OTHERS)):
        refused = []
        for prompt in prompts:
            try:
                painter.draw(prompt)
            except tuwen.UserError:
                refused.append(prompt)
        print(f"{subject}: {len(refused)} of {len(prompts)} refused: {' | '.join(refused)}")


if __name__ == "__main__":
    main()
