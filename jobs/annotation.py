"""The annotation stage: what each variant does to the genes, and the candidate genes at each locus."""

from __future__ import annotations

from ceara.analyses.annotation import LOCUS_COLUMNS, annotate
from ceara.analyses.results import Skip
from ceara.conf.sections.association import AnnotationSettings
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit


def run(context: Context) -> None:
    settings = context.settings.annotation or AnnotationSettings()
    if context.target is None:
        raise Skip("the study has no genotypes.")
    loci = context.read("loci", LOCUS_COLUMNS) if settings.genes and context.has("loci") else None
    context.save(annotate(context.clone_panel(), loci, settings, context.large_tables))


if __name__ == "__main__":
    submit("annotation")
