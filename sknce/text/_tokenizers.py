"""The tokenizers that have names, so that a saved model can hold them."""

import unicodedata
from collections.abc import Callable, Iterable
from typing import Literal

from sknce._utils.validation import ParameterError
from sknce.text.vocabulary import Token

#: Turns a string into its tokens.
Splitter = Callable[[str], Iterable[Token]]
#: What a ``tokenizer`` parameter may be. None splits at white space.
TokenizerParam = Literal["words", "characters"] | Splitter | None


class _WordCharacters(dict[int, str]):
    """A table for `str.translate` that turns what is no part of a word into a space.

    A regular expression's ``\\w`` would cut words at their combining marks, such as
    the vowel signs of Hindi.
    """

    def __missing__(self, code: int) -> str:
        character = chr(code)
        is_mark = unicodedata.category(character) in ("Mn", "Mc")
        if "VARIATION SELECTOR" in unicodedata.name(character, ""):
            character = ""  # It only chooses a glyph, as after an emoji.
        elif not (character.isalnum() or is_mark):
            character = " "
        self[code] = character
        return character


_WORD_CHARACTERS = _WordCharacters()


def _words(text: str) -> list[str]:
    folded = unicodedata.normalize("NFC", text.casefold())
    return folded.translate(_WORD_CHARACTERS).split()


_BY_NAME: dict[str, Splitter] = {"words": _words, "characters": list}


def resolve_tokenizer(tokenizer: TokenizerParam) -> Splitter | None:
    """Return the function that a ``tokenizer`` parameter stands for."""
    if tokenizer is None or callable(tokenizer):
        return tokenizer
    if isinstance(tokenizer, str) and tokenizer in _BY_NAME:
        return _BY_NAME[tokenizer]
    raise ParameterError(
        "tokenizer must be a function from a string to a list of tokens, 'words' or "
        f"'characters', got {tokenizer!r}. Use tokenizer=None to split at white space."
    )
