import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from morphlm import InputError
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.marked_text import segmenter, unmarked
from morphlm.subwords.markings import MARKINGS
from morphlm.text.lines import Block, read_blocks
from tests.support import shared_data

MORPHS = ["two", "slipp", "er", "s", "++", "+a", "a+", "\\+", "a\\", "<unk>", "<mask>", "<s>", " "]
LEXICON = Lexicon(dict.fromkeys(MORPHS[:-1], 5), 20)


@pytest.mark.parametrize(
    ("marking", "expected"), [("+m+", "two slipp+ +er+ +s"), ("+m", "two slipp +er +s")]
)
def test_the_papers_example(marking, expected):
    assert segmenter(LEXICON, MARKINGS[marking])("two slippers") == expected


@pytest.mark.parametrize("marking", MARKINGS)
@given(st.text() | st.lists(st.sampled_from([*MORPHS, *"+\\<a \t\u2028"])).map("".join))
@example("c++ +358 1+1 +")
@example("talo+ +ssa")
@example("  <UNK> <unk>s ")
def test_join_inverts_segment_for_any_text(marking, text):
    assume("<s>" not in text and "</s>" not in text)  # every command removes these
    marked = segmenter(LEXICON, MARKINGS[marking])(text)
    [block] = unmarked([Block("text", 1, [marked])], marking, "{}")
    assert block.lines == [text]


def joined(lines, marking):
    return next(unmarked([Block("a.txt", 10, lines)], marking, "--marking {}")).lines


def test_a_recognisers_unpaired_marks_and_tags_are_joined():
    assert joined(["<s> +sen+ aatti <UNK> on +kin talo+ </s>"], "+m+") == [
        "senaatti <UNK> onkin talo"
    ]


@pytest.mark.parametrize(
    ("line", "given_marking", "found"),
    [("talo+ +ssa", None, "+m+"), ("talo +ssa", None, "+m"), ("talo+ +ssa", "+m", "+m+")],
)
def test_marked_text_is_refused_without_its_marking(line, given_marking, found):
    with pytest.raises(InputError) as caught:
        joined(["on", line], given_marking)
    assert caught.value.where == "a.txt:11"
    assert f"--marking {found} to join" in caught.value.remedy
    assert joined([line], found) == ["talossa"]
    assert joined([line], "none") == [line]


def test_plus_signs_in_prose_are_not_marks():
    lines = ["c++ +358 1+1 +", "lämpötila +5", "a + b"]
    assert joined(lines, None) == lines


def test_no_real_file_is_taken_for_marked_text():
    files = sorted(shared_data("finnish/modern").iterdir())
    blocks = [b for file in files for b in unmarked(read_blocks(str(file)), None, "{}")]
    assert any("+" in line for block in blocks for line in block.lines)
