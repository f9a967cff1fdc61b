"""N-best lists of a speech recogniser: reading, reranking, and the word error rate."""
