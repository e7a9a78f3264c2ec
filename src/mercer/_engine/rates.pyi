from collections.abc import Mapping
from typing import Any

def set_rates(table: Mapping[str, Any]) -> None: ...
