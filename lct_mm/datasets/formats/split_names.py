"""Finds the split that a name such as ``ValData`` or ``instances_train2017`` stands for."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

#: A split such as `eval` or `dev`. It is the validation split, unless the dataset has another
#: validation split. In that case it is the test split.
HOLDOUT = 'holdout'
#: For each split, a regular expression for the words that name it.
SPLIT_WORDS = {
    'train': 'train(?:ing)?(?:[ ]?val(?:id)?)?|训练集?',
    'test': 'test(?:ing|s)?(?:[ ]?dev)?|测试集?',
    'val': '(?:mini)?val(?:id|idation|idate|idating)?|验证集?',
    HOLDOUT: 'eval(?:uation)?|dev|h[eo]ld[ ]?out',
}
#: Generic words that may accompany a split's name without changing its meaning.
FILLER_WORDS = (
    'annot(?:ation)?s?|labels?|masks?|images?|imgs?|sets?|data(?:set)?|lists?|splits?|files?'
)
_ANY_SPLIT = '|'.join(f'(?P<{split}>{words})' for split, words in SPLIT_WORDS.items())
SPLIT_PATTERN = re.compile(rf'\b(?:{FILLER_WORDS})?(?:{_ANY_SPLIT})(?:{FILLER_WORDS})?\b')


class SplitName(NamedTuple):
    """The meaning of a file name or folder name that mentions a split."""

    split: str
    #: The name's other words, which may show that it means something else, as in `blood_test`.
    rest: str


@lru_cache(maxsize=4096)
def split_name(name: str) -> SplitName | None:
    """Return the split that a name mentions, or None unless it mentions exactly one."""
    spaced = re.sub('(?<=[a-z])(?=[A-Z])', ' ', name)  # `ValData` becomes `Val Data`.
    words = ' '.join(re.findall(r'[^\W\d_]+', spaced.lower()))
    splits = {match.lastgroup for match in SPLIT_PATTERN.finditer(words)}
    if len(splits) != 1:  # A name such as `train_test_split` mentions two.
        return None
    rest = re.sub(rf'\b(?:{FILLER_WORDS})\b', '', SPLIT_PATTERN.sub('', words))
    return SplitName(str(splits.pop()), ' '.join(rest.split()))


def split_folders(folders: Iterable[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Return the split of each folder on these paths that is named as one.

    A name with other words, such as `seg_train`, counts only beside one such as `seg_test`.
    """
    paths = {folder[:length] for folder in folders for length in range(1, len(folder) + 1)}
    named = {path: name for path in paths if (name := split_name(path[-1]))}
    variants = {(path[:-1], name.rest, name.split) for path, name in named.items()}
    siblings = Counter((parent, rest) for parent, rest, _ in variants)
    return {
        path: name.split
        for path, name in named.items()
        if not name.rest or siblings[path[:-1], name.rest] > 1
    }
