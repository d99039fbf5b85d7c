"""Digests, by which the ledger tells whether something has changed."""

from __future__ import annotations

import hashlib
import json
from typing import Any

ABSENT = "absent"


def digest_of(*values: Any) -> str:
    """A short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:24]
