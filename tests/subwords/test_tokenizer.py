import pytest

from morphlm.subwords import tokens as ids
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.marked_text import segmenter
from morphlm.subwords.markings import MARKINGS, SPECIAL_TOKENS
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.subwords.tokens import Tokens


def spelled(tokenizer, tokens):
    words = [tokenizer.vocabulary[i] for i in tokens.ids]
    return [" ".join(words[a:b]) for a, b in zip(tokens.offsets, tokens.offsets[1:], strict=False)]


@pytest.mark.parametrize("marking", MARKINGS.values(), ids=MARKINGS)
def test_ids_spell_the_segmented_text(learned, sentences, marking):
    tokenizer, text = Tokenizer(learned.lexicon, marking), ["", *sentences[:400], "", "<unk>", ""]
    tokens = Tokens.from_table(tokenizer.encode(text).to_table())
    assert spelled(tokenizer, tokens) == list(map(segmenter(learned.lexicon, marking), text))
    assert tokens.count(tokens.word_starts).tolist() == [len(line.split()) for line in text]


def test_only_an_unseen_character_is_unknown():
    tokenizer = Tokenizer(Lexicon({"talo": 3, "<mask>": 1}, 4), MARKINGS["+m+"])
    tokens = tokenizer.encode(["otalot", "жtaloж", "<mask>"])
    assert spelled(tokenizer, tokens) == ["o+ +talo+ +t", "<unk> +talo+ <unk>", "\\<mask>"]
    assert len(set(tokenizer.vocabulary)) == len(tokenizer.vocabulary) == 5 + 4 * (2 + 9)


def test_no_sentences_give_no_tokens(learned):
    assert len(Tokenizer(learned.lexicon, MARKINGS["+m"]).encode([])) == 0


def test_the_special_ids_are_their_tokens():
    order = [ids.PAD, ids.UNKNOWN, ids.START, ids.END, ids.MASK]
    assert [SPECIAL_TOKENS[i] for i in order] == ["<pad>", "<unk>", "<s>", "</s>", "<mask>"]
