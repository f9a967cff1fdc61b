"""The steps of `text.normalization` as normalisers of the tokenizers library."""

from tokenizers import Regex, normalizers

from morphlm.settings import NormalizeSettings
from morphlm.text.normalization import PLAIN_PUNCTUATION, WORD_CHARACTER

STAND_IN = "\0"  # for `<unk>`: one character, which no lexicon has


def replace(pattern: str, text: str) -> normalizers.Normalizer:
    return normalizers.Replace(Regex(pattern), text)


def normalizers_of(steps: NormalizeSettings) -> list[normalizers.Normalizer]:
    found = [replace(r"\p{Default_Ignorable_Code_Point}", "")] * steps.remove_invisible
    if steps.lowercase:  # the library's takes a letter at a time, and misses the final sigma
        found += [replace(r"(?<=\p{Cased})Σ(?!\p{Cased})", "ς"), normalizers.Lowercase()]
    found += [normalizers.NFC()] * steps.nfc
    if steps.unify_punctuation:
        found += [normalizers.Replace(*pair) for pair in PLAIN_PUNCTUATION.items()]
    found.append(replace(r"</?s>|[\s\x1c-\x1f]", " "))
    if steps.remove_punctuation:
        letter = f"[{WORD_CHARACTER}]"
        joins = rf"(?<={letter})[-:'&]{letter}|(?<=\p{{Nd}})[.,]\p{{Nd}}"
        found.append(replace("<[uU][nN][kK]>", f" {STAND_IN} "))
        found.append(replace(rf"(?!{joins})[^{WORD_CHARACTER}\x00]", " "))
    else:
        found.append(replace("(?<![^ ])<[uU][nN][kK]>(?![^ ])", STAND_IN))
    return [*found, replace(" +", " "), normalizers.Strip()]
