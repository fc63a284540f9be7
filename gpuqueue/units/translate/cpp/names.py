"""C++ names for the IR's variables, labels, tables and parameters."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable


class Names:
    """Gives the IR's variables and labels their names in C++.

    Lower case and an underscore keep a user's names clear of keywords and macros.
    """

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._given: dict[Hashable, str] = {}

    def of(self, thing: Hashable, wish: str) -> str:
        if thing not in self._given:
            stem = "_".join(re.findall("[a-z0-9]+", wish.lower()))[:40].rstrip("_")
            stem = stem if stem[:1].isalpha() else f"v{stem}"
            self._uses[stem] += 1
            self._given[thing] = f"{stem}_{self._uses[stem] if self._uses[stem] > 1 else ''}"
        return self._given[thing]
