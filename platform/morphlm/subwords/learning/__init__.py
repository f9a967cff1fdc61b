"""From word counts to a lexicon, by Morfessor Baseline."""
