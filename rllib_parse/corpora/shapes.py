"""A word's shape, which stands in for it where it is unknown."""

# Shapes stand among a grammar's words. They hold a space, which no word of a sentence can.
ANY_SHAPE = "<any word>"
SUFFIXES = ("ing", "ed", "ly", "ion", "ity", "est", "er", "al", "ive", "ble", "ous", "ic", "ss", "s", "y")
RARE = 5  # A word seen no more often may well have a tag that it was not seen with.


def shape_of(word: str) -> str:
    if any(letter.isdigit() for letter in word):
        return "<mixed number>" if any(letter.isalpha() for letter in word) else "<plain number>"
    if not any(letter.isalpha() for letter in word):
        return "<other signs>"
    case = "upper" if word.isupper() else "capital" if word[0].isupper() else "lower"
    ending = next((f"-{end}" for end in SUFFIXES if word.endswith(end) and len(word) > len(end) + 1), "word")
    return f"<{case}{' hyphenated' * ('-' in word)} {ending}>"
