"""Small files and studies for tests."""

import numpy as np
import yaml

from ceara import Study

_CALLS = {-1: "./.", 0: "0/0", 1: "0/1", 2: "1/1"}


def write_vcf(path, calls, samples=None, chrom="1", pos=None, ref="A", alt="G", dosages=None):
    """A plain VCF from ALT counts (variants x samples, -1 missing). Site fields take one value or one each."""
    count, width = np.shape(calls)
    samples = samples or [f"S{index:03}" for index in range(width)]
    pos = 100 * np.arange(1, count + 1) if pos is None else pos
    sites = zip(*(np.broadcast_to(field, count) for field in (chrom, pos, ref, alt)), strict=True)
    lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
    lines += ['##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">'] * (dosages is not None)
    lines += [f"##contig=<ID={name}>" for name in dict.fromkeys(np.broadcast_to(chrom, count))]
    lines.append(
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples])
    )
    for row, (c, p, r, a) in enumerate(sites):
        cells = [_CALLS[call] for call in calls[row]]
        if dosages is not None:
            cells = [
                f"{cell}:{'.' if np.isnan(ds) else f'{ds:.4g}'}"
                for cell, ds in zip(cells, dosages[row], strict=True)
            ]
        keys = "GT" if dosages is None else "GT:DS"
        lines.append("\t".join([str(c), str(p), f"S{c}_{p}", r, a, ".", "PASS", ".", keys, *cells]))
    path.write_text("\n".join(lines) + "\n")
    return path


def open_study(folder, spark, /, **settings):
    """Write ``study.yaml`` in the folder from keyword settings, and open it."""
    (folder / "study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return Study.open(folder / "study.yaml", spark=spark)
