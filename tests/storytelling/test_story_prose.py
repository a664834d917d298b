import pytest

from tuwen.storytelling.prose import as_prose


@pytest.mark.parametrize(
    ("told", "prose"),
    [
        ("i ca n't wait , i 'm gon na go !", "I can't wait, I'm gonna go!"),
        ("it was fun . we left on friday ... at last", "It was fun. We left on Friday... at last."),
        (
            "he said , `` we won . '' the dogs ' toys ( $ 5 ) .",
            'He said, "we won." The dogs\' toys ($5).',
        ),
        (
            "[male] and [female] cut [female] 's cake .",
            "The man and the woman cut the woman's cake.",
        ),
        ("my friend [male] [male] met aunt [female] .", "My friend met our aunt."),
        ("a boy named [male] saw mrs. [female] .", "A boy saw the woman."),
        ("little [male] and our new [female] came .", "The little man and our new woman came."),
        ("we flew to location location , then [location] .", "We flew to the city, then the city."),
        ("the organization organization won downtown location .", "The club won downtown."),
        (
            "it was a perfect location for an organization .",
            "It was a perfect location for an organization.",
        ),
        ("an organization organization game .", "A club game."),
        ("named [male]", ""),
        (
            "[ male] met [Female , female] and [male ] .",
            "The man met the woman, the woman and the man.",
        ),
        ("a [man] came [ ] .", "A man came."),
        ("We left at dawn, as Anna's note said.", "We left at dawn, as Anna's note said."),
        ("我们到了湖边。", "我们到了湖边。"),
    ],
)
def test_vists_text_becomes_prose(told, prose):
    assert as_prose(told) == prose == as_prose(prose)
