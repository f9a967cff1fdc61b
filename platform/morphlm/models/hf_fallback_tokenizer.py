"""The tokenizer of a causal model whose folder has no `tokenizer.json`, as in format 1."""

import os
import tempfile
from typing import Any

from transformers import TokenizersBackend


class LexiconTokenizer(TokenizersBackend):
    """What `AutoTokenizer` turns to when a folder names no tokenizer class."""

    @classmethod
    def from_pretrained(cls, folder: Any, *args: Any, subfolder: str = "", **kwargs: Any) -> Any:
        """Build the tokenizer from the folder's lexicon, and leave the folder as it is."""
        # Imported on demand: every program that has transformers would wait for numba.
        from morphlm.models.folder import Model
        from morphlm.models.hf_tokenizer import save_tokenizer

        model = Model.load(os.path.join(folder, subfolder))
        with tempfile.TemporaryDirectory() as copy:
            save_tokenizer(copy, model.tokenizer, model.normalize, None)
            tokenizer = TokenizersBackend.from_pretrained(copy, *args, **kwargs)
        tokenizer.name_or_path = os.fspath(folder)
        return tokenizer
