"""The genotype files that a lake holds, from the ledger's record of an ingest."""

from __future__ import annotations

from ceara.analyses.ingest.catalogue import Catalogue, Holdings
from ceara.store.lake import Lake
from ceara.store.ledger import Ledger, StageRecord
from ceara.store.snapshot import Snapshot

HOLDING_TABLES = ("genotypes", "panel_samples")


def holdings_of(lake: Lake, record: StageRecord | None) -> Holdings:
    """What an ingest left in the lake; nothing, without a record."""
    if record is None:
        return Holdings({}, None)
    is_whole = all(name in record.tables for name in HOLDING_TABLES)
    samples = Snapshot(lake, [record.alone()]).read("panel_samples") if is_whole else None
    catalogues = {panel: Catalogue.from_memo(panel, memo, samples) for panel, memo in record.memo.items()}
    return Holdings(catalogues, record.tables["genotypes"].version if is_whole else None)


def published_holdings(lake: Lake, ledger: Ledger) -> Holdings:
    """What the lake's last complete run left in it."""
    ledger.look_for_deleted_tables()
    return holdings_of(lake, next((stage for stage in ledger.published() if stage.name == "ingest"), None))
