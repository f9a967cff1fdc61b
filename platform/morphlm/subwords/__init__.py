"""From words to morphs, tokens and ids."""
