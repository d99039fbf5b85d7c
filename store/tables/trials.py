"""Tables of the trials, blups and prediction stages."""

from ceara.store.tables.declaration import CLONE, SITE, Column, Table

_PROGRAM = Column("program", "string", "The breeding programme; `all` where there is one.")
_TRAIT = Column("trait", "string", "The trait's name in the study file.")
_TRIAL = Column("trial", "string", "The trial's name, with its location and year if it has several.")
_PLOT = Column("plot", "long", "The plot's number among all that were read, from 1.")
_SOURCE = (Column("file", "string", "The plot's file."), Column("line", "long", "Its line there."))
_MODEL = Column(
    "model",
    "string",
    "`null`, `iid`, `all`, `donor` (the paper's IDM), `background` (IDMnull), `partitioned` or "
    "`genotype_by_environment`.",
)
_REASON = Column("reason", "string", "Why there is no fit; null where there is one.")
_PARTITION = Column("partition", "string", "`real`, or `random_1`, `random_2` and so on.")
_WEIGHTING = Column("weighting", "string", "`standard` (A.mat) or `ldak`.")
_REPEAT = Column("repeat", "int", "The repeat, from 1.")
_FOLD = Column("fold", "int", "The fold, from 1. `folds` has its label.")
_FIT = (
    _MODEL,
    Column(
        "records", "long", "Plots fitted. Where there are genotypes, only `blups` uses ungenotyped clones."
    ),
    Column("clones", "long", "Clones among them."),
    Column("loglik", "double", "REML log-likelihood, on lme4's scale."),
    Column("aic", "double", "2 (fixed effects + variances) - 2 loglik."),
    Column("heritability", "double", "The genetic variances over the sum of all variances."),
    Column("donor_heritability", "double", "The donor variance over the sum of all variances."),
    Column("donor_share", "double", "The donor variance over donor plus background variance."),
    Column("null_lrt", "double", "Likelihood-ratio statistic against the `null` model."),
    Column("null_p", "double", "Its p-value, allowing for variances being zero or more."),
    Column("null_p_plain", "double", "Its plain chi-square p-value, as in the paper."),
    Column("partition_lrt", "double", "For `partitioned`: the statistic against `background`."),
    Column("partition_p", "double", "Its p-value: half the chi-square tail, or 1 for a statistic of 0."),
    Column("partition_p_plain", "double", "Its plain chi-square p-value, as in the paper."),
    _REASON,
)
_VARIANCE = (
    _MODEL,
    Column(
        "term",
        "string",
        "`all`, `donor`, `background`, `clone`, `trial`, `replicate`, `block`, `environment`, `location`, "
        "`year`, `clone_by_environment`, `clone_by_location`, `clone_by_year` or `residual`.",
    ),
    Column("variance", "double", "The REML estimate."),
    Column("se", "double", "Its standard error; null for a variance of zero."),
)
_HELD_OUT = (_MODEL, _REPEAT, _FOLD, CLONE, Column("gebv", "double", "Predicted without this clone's fold."))
_ACCURACY = (
    _MODEL,
    _REPEAT,
    _FOLD,
    Column("clones", "long", "Clones held out."),
    Column("accuracy", "double", "The correlation of their GEBVs with their BLUPs."),
    Column("reason", "string", "Why there is no accuracy; null where there is one."),
)


def _table(
    name: str, stage: str, description: str, *columns: Column, key: str = "", order: str = ""
) -> Table:
    return Table(
        name, stage, description, columns=columns, key=tuple(key.split()), sorted_by=tuple(order.split())
    )


_TRIALS = (
    _table(
        "plot_values",
        "trials",
        "Each valid value of each trait, after its formula and transform.",
        _PROGRAM,
        _TRIAL,
        CLONE,
        _TRAIT,
        Column("value", "double", "On the scale that is analysed."),
        Column("used", "boolean", "False if curation dropped the trial for this trait."),
        _PLOT,
        Column("location", "string", "The location, if known."),
        Column("year", "string", "The year, if known."),
        Column("replicate", "int", "The replicate term's level in this trial, from 1."),
        Column("block", "int", "The block term's level in this trial, from 1; null without such a term."),
        Column("entry_type", "string", "Such as `check` or `test`, if known."),
    ),
    _table(
        "plot_covariates",
        "trials",
        "The covariates of the plots in `plot_values`.",
        _PLOT,
        Column("covariate", "string", "The column's or trait's name."),
        Column("value", "double", "Its value, untransformed."),
    ),
    _table(
        "dropped_plots",
        "trials",
        "Each recorded value that was left out, apart from whole trials (see `trial_curation`).",
        _PROGRAM,
        _TRIAL,
        CLONE,
        _TRAIT,
        Column("value", "double", "Before the transform; null where a formula has no result."),
        Column(
            "reason",
            "string",
            "`out of range`, `formula undefined`, `no logarithm`, `covariate missing` or `outlier`.",
        ),
        Column("residual", "double", "For an outlier: its residual in standard deviations."),
        _PLOT,
        *_SOURCE,
    ),
    _table(
        "trial_designs",
        "trials",
        "Each trial's design, inferred from its replicate and block columns.",
        _PROGRAM,
        _TRIAL,
        Column("location", "string", "The location, if known."),
        Column("year", "string", "The year, if known."),
        Column(
            "design",
            "string",
            "`complete blocks`, `incomplete blocks`, `augmented`, `completely randomised`, "
            "`partly replicated` or `unreplicated`.",
        ),
        Column("plots", "long", "Plots."),
        Column("clones", "long", "Clones."),
        Column("replicates", "long", "Levels of the replicate term."),
        Column("blocks", "long", "Levels of the block term; 0 where blocks add nothing to replicates."),
        key="program trial",
    ),
    _table(
        "trial_summaries",
        "trials",
        "The values of `plot_values`, by trial and trait.",
        _PROGRAM,
        _TRAIT,
        _TRIAL,
        Column("plots", "long", "Plots with a value."),
        Column("clones", "long", "Clones among them."),
        Column("dropped", "long", "Values in `dropped_plots`."),
        Column("mean", "double", "Mean."),
        Column("sd", "double", "Standard deviation."),
        Column("min", "double", "Lowest."),
        Column("max", "double", "Highest."),
        key="program trait trial",
    ),
    _table(
        "trial_fits",
        "trials",
        "The models fitted to each trial alone.",
        *(_PROGRAM, _TRAIT, _TRIAL, *_FIT),
        key="program trait trial model",
    ),
    _table(
        "trial_variances",
        "trials",
        "The variance components of `trial_fits`.",
        *(_PROGRAM, _TRAIT, _TRIAL, *_VARIANCE),
        key="program trait trial model term",
    ),
    _table(
        "trial_curation",
        "trials",
        "How each trial fares under Wolfe's three rules, whether or not `trials.curate` applies them.",
        _PROGRAM,
        _TRAIT,
        _TRIAL,
        Column("used", "boolean", "Whether later models use it."),
        Column("failed_rule", "int", "The first rule that it fails; null if none."),
        Column("reason", "string", "The verdict in words."),
        key="program trait trial",
    ),
    _table(
        "model_fits",
        "trials",
        "Multi-trial fits: the kinship models from `trials`, and the model of `blups` from that stage.",
        *(_PROGRAM, _TRAIT, *_FIT),
        key="program trait model",
        order="model",
    ),
    _table(
        "variance_components",
        "trials",
        "The variance components of `model_fits`.",
        *(_PROGRAM, _TRAIT, *_VARIANCE),
        key="program trait model term",
        order="model",
    ),
    _table(
        "comparison_fits",
        "trials",
        "Multi-trial fits with random partitions and with LDAK-weighted kinships.",
        *(_PROGRAM, _TRAIT, _WEIGHTING, _PARTITION, *_FIT),
        key="program trait weighting partition model",
    ),
    _table(
        "comparison_variances",
        "trials",
        "The variance components of `comparison_fits`.",
        *(_PROGRAM, _TRAIT, _WEIGHTING, _PARTITION, *_VARIANCE),
        key="program trait weighting partition model term",
    ),
    _table(
        "kinship_correlations",
        "trials",
        "Correlations between the kinships of the multi-trial fits, over all genotyped clones.",
        Column("kinship_a", "string", "Such as `donor`, `ldak donor` or `random_1 background`."),
        Column("kinship_b", "string", "The other kinship."),
        Column("off_diagonal", "double", "The correlation over pairs of different clones."),
        Column("diagonal", "double", "The correlation of the diagonals."),
        key="kinship_a kinship_b",
    ),
    _table(
        "ldak_weights",
        "trials",
        "LDAK's weight for each marker that thinning at r2 0.98 left. Every other marker weighs 0.",
        *SITE,
        Column("weight", "double", "About 1 for a marker that no other tags, and less under LD."),
    ),
)

_BLUPS = (
    _table(
        "blups",
        "blups",
        "One value for each phenotyped clone, on the trait's analysed scale.",
        _PROGRAM,
        _TRAIT,
        CLONE,
        Column("plots", "long", "Its plots in the fit."),
        Column("blup", "double", "Its deviation from the mean, shrunk."),
        Column("se", "double", "The square root of its prediction error variance."),
        Column("reliability", "double", "1 - condVar / Vg, with lme4's conditional variance."),
        Column("deregressed", "double", "blup / reliability; null below a reliability of 0.001."),
        Column("weight", "double", "The de-regressed value's weight in prediction."),
        key="program trait clone",
    ),
    _table(
        "trait_summaries",
        "blups",
        "Each trait's values and broad-sense heritability under the model of `blups` (Rabbi's Table 1).",
        _PROGRAM,
        _TRAIT,
        _MODEL,
        Column("records", "long", "Plots fitted."),
        Column("clones", "long", "Clones."),
        Column("trials", "long", "Trials."),
        Column("min", "double", "Lowest value."),
        Column("mean", "double", "Mean value."),
        Column("max", "double", "Highest value."),
        Column("intercept", "double", "The fitted mean at average covariates; add it to a BLUP."),
        Column("heritability", "double", "Of one plot: Vg over the sum of all variances."),
        Column("entry_mean_heritability", "double", "Of a clone's mean over its plots and environments."),
        Column("cullis_heritability", "double", "From the error variance of differences between clones."),
        Column("interaction_ratio", "double", "The clone-by-environment variances over Vg."),
        Column("residual_ratio", "double", "The residual variance over Vg."),
        key="program trait",
    ),
    _table(
        "trait_correlations",
        "blups",
        "Pearson's correlation between two traits' BLUPs, which Rabbi calls the genetic correlation.",
        _PROGRAM,
        Column("trait_a", "string", "One trait."),
        Column("trait_b", "string", "The other."),
        Column("clones", "long", "Clones with both."),
        Column("correlation", "double", "The correlation."),
        Column("p", "double", "Its two-sided p-value, taking clones as independent."),
        key="program trait_a trait_b",
    ),
)

_PREDICTION = (
    _table(
        "predictions",
        "prediction",
        "Every genotyped clone's predicted values, without the mean, from each programme's clone values.",
        _PROGRAM,
        _TRAIT,
        CLONE,
        Column("phenotyped", "boolean", "Whether its own value was in the fit."),
        Column("gebv", "double", "Genomic estimated breeding value."),
        Column("reliability", "double", "1 - its error variance over its genetic variance."),
        Column("donor_gebv", "double", "The part of `gebv` from diagnostic and tag markers."),
        Column("background_gebv", "double", "The rest. Both parts are null without such markers."),
        Column("total_value", "double", "Additive plus dominance value (GETGV), from a model with both."),
        Column("total_reliability", "double", "Its reliability."),
        key="program trait clone",
    ),
    _table(
        "prediction_fits",
        "prediction",
        "The models behind `predictions`.",
        _PROGRAM,
        _TRAIT,
        Column("model", "string", "`all` or `partitioned`, and the same with `_dominance` for total value."),
        Column("clones", "long", "Clones with a value and genotypes."),
        Column("loglik", "double", "REML log-likelihood, on lme4's scale."),
        Column("additive_variance", "double", "For `partitioned`, donor plus background."),
        Column("donor_variance", "double", "For `partitioned` only."),
        Column("dominance_variance", "double", "For a model with dominance."),
        Column("residual_variance", "double", "Of a value whose weight is 1."),
        _REASON,
        key="program trait model",
    ),
    _table(
        "marker_effects",
        "prediction",
        "The effects that give each GEBV as the sum of effect x (ALT dosage - its mean).",
        _PROGRAM,
        _TRAIT,
        *SITE,
        Column("effect", "double", "For each copy of ALT."),
    ),
    _table(
        "folds",
        "prediction",
        "The folds, which every model of a programme and trait shares.",
        _PROGRAM,
        _TRAIT,
        _REPEAT,
        _FOLD,
        Column("label", "string", "The fold's population, cycle, year, or name in the file."),
        CLONE,
        key="program trait repeat clone",
    ),
    _table(
        "cross_validation",
        "prediction",
        "Each clone's GEBV with its fold left out and the variances refitted.",
        *(_PROGRAM, _TRAIT, *_HELD_OUT),
        key="program trait model repeat clone",
    ),
    _table(
        "accuracy",
        "prediction",
        "The accuracy in each fold of `cross_validation`.",
        *(_PROGRAM, _TRAIT, *_ACCURACY),
        key="program trait model repeat fold",
    ),
    _table(
        "random_cross_validation",
        "prediction",
        "`cross_validation` under the random partitions.",
        *(_PROGRAM, _TRAIT, _PARTITION, *_HELD_OUT),
    ),
    _table(
        "random_accuracy",
        "prediction",
        "`accuracy` under the random partitions.",
        *(_PROGRAM, _TRAIT, _PARTITION, *_ACCURACY),
        key="program trait partition model repeat fold",
    ),
    _table(
        "accuracy_differences",
        "prediction",
        "What accuracy loses without the donor markers, paired by fold (Wolfe's Figure 6A).",
        _PROGRAM,
        _TRAIT,
        _PARTITION,
        _REPEAT,
        _FOLD,
        Column("partitioned_gain", "double", "The accuracy of `partitioned` minus that of `background`."),
        Column("all_gain", "double", "The accuracy of `all` minus that of `background`."),
        key="program trait partition repeat fold",
    ),
    _table(
        "accuracy_gains",
        "prediction",
        "The means of `accuracy_differences`, beside the donor heritability (Wolfe's Figure 6B).",
        _PROGRAM,
        _TRAIT,
        _PARTITION,
        Column("partitioned_gain", "double", "Mean over folds."),
        Column("all_gain", "double", "Mean over folds."),
        Column("donor_heritability", "double", "From this partition's multi-trial fit, if it has one."),
        key="program trait partition",
    ),
)

TABLES = (*_TRIALS, *_BLUPS, *_PREDICTION)
