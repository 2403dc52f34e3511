"""Which split a name such as ``ValData`` or ``instances_train2017`` stands for."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

#: Validates, unless the dataset has a validation split besides. Then it tests.
HOLDOUT = 'holdout'
WORDS = {
    'train': 'train(?:ing)?(?:[ ]?val(?:id)?)?|训练集?',
    'test': 'test(?:ing|s)?(?:[ ]?dev)?|测试集?',
    'val': '(?:mini)?val(?:id|idation|idate|idating)?|验证集?',
    HOLDOUT: 'eval(?:uation)?|dev|h[eo]ld[ ]?out',
}
FILLER = 'annot(?:ation)?s?|labels?|masks?|images?|imgs?|sets?|data(?:set)?|lists?|splits?|files?'
PATTERN = re.compile(
    rf'\b(?:{FILLER})?(?:{"|".join(f"(?P<{k}>{v})" for k, v in WORDS.items())})(?:{FILLER})?\b'
)


class SplitName(NamedTuple):
    split: str
    #: The name's other words, which may show that it means something else, as in `blood_test`.
    rest: str


@lru_cache(maxsize=4096)
def split_name(name: str) -> SplitName | None:
    words = ' '.join(re.findall(r'[^\W\d_]+', re.sub('(?<=[a-z])(?=[A-Z])', ' ', name).lower()))
    splits = {match.lastgroup for match in PATTERN.finditer(words)}
    if len(splits) != 1:  # `train_test_split` holds both
        return None
    rest = re.sub(rf'\b(?:{FILLER})\b', '', PATTERN.sub('', words))
    return SplitName(str(splits.pop()), ' '.join(rest.split()))


def split_folders(folders: Iterable[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Return the split of each folder on these paths that is named as one.

    A name with other words, such as `seg_train`, counts only beside one such as `seg_test`.
    """
    paths = {folder[:length] for folder in folders for length in range(1, len(folder) + 1)}
    named = {path: name for path in paths if (name := split_name(path[-1]))}
    siblings = Counter(key for key, _ in {((p[:-1], n.rest), n.split) for p, n in named.items()})
    return {
        path: name.split
        for path, name in named.items()
        if not name.rest or siblings[path[:-1], name.rest] > 1
    }
