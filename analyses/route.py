"""The rules for whether clones x clones matrices are formed."""

from __future__ import annotations

from collections.abc import Sequence

from ceara.models.evaluation.correlations import MOST_JOINT_VALUES

# A kinship of this many takes 256 MB, and a dense fit of them all 8 GB. Both grow with the square.
MOST_DENSE_CLONES = 8_000
# A large study keeps the dense models for this many tested clones, and for more if they could join two traits.
MOST_TESTED, MOST_TESTED_TO_JOIN = 2_000, 4_000
_MOST_CELLS = 400_000_000  # Tested clones times all clones.


def is_large(clones: int, methods: str = "default") -> bool:
    """Return whether so many genotyped clones take the large route, which works on the packed genotypes.

    The rule does not look at the machine, so a study takes the same route on any. The published methods are
    defined on whole matrices, and always form them.
    """
    return clones > MOST_DENSE_CLONES and methods != "published"


def has_few_tested(clones: int, tested: int, by_trait: Sequence[int]) -> bool:
    """Return whether a large programme's `tested` clones, of which each trait has some, get the dense models."""
    can_join = len(by_trait) > 1 and sum(sorted(by_trait)[:2]) <= MOST_JOINT_VALUES
    return tested <= (MOST_TESTED_TO_JOIN if can_join else MOST_TESTED) and tested * clones <= _MOST_CELLS
