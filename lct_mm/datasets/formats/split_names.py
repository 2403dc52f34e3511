"""Which split a name such as ``ValData`` or ``instances_train2017`` stands for."""

import re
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
