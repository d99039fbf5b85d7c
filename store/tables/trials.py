"""Tables of the trials, blups and prediction stages."""

from ceara.store.tables.declaration import StageTables, boolean, double, integer, long, string
from ceara.store.tables.shared_columns import CLONE, SITE

_trials = StageTables("trials")
_blups = StageTables("blups")
_prediction = StageTables("prediction")

_PROGRAM = string("program", "The breeding programme; `all` where there is one.")
_TRAIT = string("trait", "The trait's name in the study file.")
_TRIAL = string("trial", "The trial's name, with its location and year if it has several.")
_PLOT = long("plot", "The plot's number among all that were read, from 1.")
_SOURCE = (string("file", "The plot's file."), long("line", "Its line there."))
_MODEL = string(
    "model",
    "`null`, `iid`, `all`, `donor` (the paper's IDM), `background` (IDMnull), `partitioned` or "
    "`genotype_by_environment`.",
)
_REASON = string("reason", "Why there is no fit; null where there is one.")
_PARTITION = string("partition", "`real`, or `random_1`, `random_2` and so on.")
_WEIGHTING = string("weighting", "`standard` (A.mat) or `ldak`.")
_REPEAT = integer("repeat", "The repeat, from 1.")
_FOLD = integer("fold", "The fold, from 1. `folds` has its label.")
_FIT = (
    _MODEL,
    long("records", "Plots fitted. Where there are genotypes, only `blups` uses ungenotyped clones."),
    long("clones", "Clones among them."),
    double("loglik", "REML log-likelihood, on lme4's scale."),
    double("aic", "2 (fixed effects + variances) - 2 loglik."),
    double("heritability", "The genetic variances over the sum of all variances."),
    double("donor_heritability", "The donor variance over the sum of all variances."),
    double("donor_share", "The donor variance over donor plus background variance."),
    double("null_lrt", "Likelihood-ratio statistic against the `null` model."),
    double("null_p", "Its p-value, allowing for variances being zero or more."),
    double("null_p_plain", "Its plain chi-square p-value, as in the paper."),
    double("partition_lrt", "For `partitioned`: the statistic against `background`."),
    double("partition_p", "Its p-value: half the chi-square tail, or 1 for a statistic of 0."),
    double("partition_p_plain", "Its plain chi-square p-value, as in the paper."),
    _REASON,
)
_VARIANCE = (
    _MODEL,
    string(
        "term",
        "`all`, `donor`, `background`, `clone`, `trial`, `replicate`, `block`, `environment`, `location`, "
        "`year`, `clone_by_environment`, `clone_by_location`, `clone_by_year` or `residual`.",
    ),
    double("variance", "The REML estimate."),
    double("se", "Its standard error; null for a variance of zero."),
)
_HELD_OUT = (_MODEL, _REPEAT, _FOLD, CLONE, double("gebv", "Predicted without this clone's fold."))
_ACCURACY = (
    _MODEL,
    _REPEAT,
    _FOLD,
    long("clones", "Clones held out."),
    double("accuracy", "The correlation of their GEBVs with their BLUPs."),
    string("reason", "Why there is no accuracy; null where there is one."),
)

_TRIALS = (
    _trials.table(
        "plot_values",
        "Each valid value of each trait, after its formula and transform.",
        _PROGRAM,
        _TRIAL,
        CLONE,
        _TRAIT,
        double("value", "On the scale that is analysed."),
        boolean("used", "False if curation dropped the trial for this trait."),
        _PLOT,
        string("location", "The location, if known."),
        string("year", "The year, if known."),
        integer("replicate", "The replicate term's level in this trial, from 1."),
        integer("block", "The block term's level in this trial, from 1; null without such a term."),
        string("entry_type", "Such as `check` or `test`, if known."),
    ),
    _trials.table(
        "plot_covariates",
        "The covariates of the plots in `plot_values`.",
        _PLOT,
        string("covariate", "The column's or trait's name."),
        double("value", "Its value, untransformed."),
    ),
    _trials.table(
        "dropped_plots",
        "Each recorded value that was left out, apart from whole trials (see `trial_curation`).",
        _PROGRAM,
        _TRIAL,
        CLONE,
        _TRAIT,
        double("value", "Before the transform; null where a formula has no result."),
        string(
            "reason", "`out of range`, `formula undefined`, `no logarithm`, `covariate missing` or `outlier`."
        ),
        double("residual", "For an outlier: its residual in standard deviations."),
        _PLOT,
        *_SOURCE,
    ),
    _trials.table(
        "trial_designs",
        "Each trial's design, inferred from its replicate and block columns.",
        _PROGRAM,
        _TRIAL,
        string("location", "The location, if known."),
        string("year", "The year, if known."),
        string(
            "design",
            "`complete blocks`, `incomplete blocks`, `augmented`, `completely randomised`, "
            "`partly replicated` or `unreplicated`.",
        ),
        long("plots", "Plots."),
        long("clones", "Clones."),
        long("replicates", "Levels of the replicate term."),
        long("blocks", "Levels of the block term; 0 where blocks add nothing to replicates."),
        key=("program", "trial"),
    ),
    _trials.table(
        "trial_summaries",
        "The values of `plot_values`, by trial and trait.",
        _PROGRAM,
        _TRAIT,
        _TRIAL,
        long("plots", "Plots with a value."),
        long("clones", "Clones among them."),
        long("dropped", "Values in `dropped_plots`."),
        double("mean", "Mean."),
        double("sd", "Standard deviation."),
        double("min", "Lowest."),
        double("max", "Highest."),
        key=("program", "trait", "trial"),
    ),
    _trials.table(
        "trial_fits",
        "The models fitted to each trial alone.",
        *(_PROGRAM, _TRAIT, _TRIAL, *_FIT),
        key=("program", "trait", "trial", "model"),
    ),
    _trials.table(
        "trial_variances",
        "The variance components of `trial_fits`.",
        *(_PROGRAM, _TRAIT, _TRIAL, *_VARIANCE),
        key=("program", "trait", "trial", "model", "term"),
    ),
    _trials.table(
        "trial_curation",
        "How each trial fares under Wolfe's three rules, whether or not `trials.curate` applies them.",
        _PROGRAM,
        _TRAIT,
        _TRIAL,
        boolean("used", "Whether later models use it."),
        integer("failed_rule", "The first rule that it fails; null if none."),
        string("reason", "The verdict in words."),
        key=("program", "trait", "trial"),
    ),
    _trials.table(
        "model_fits",
        "Multi-trial fits: the kinship models from `trials`, and the model of `blups` from that stage.",
        *(_PROGRAM, _TRAIT, *_FIT),
        key=("program", "trait", "model"),
        sorted_by=("model",),
    ),
    _trials.table(
        "variance_components",
        "The variance components of `model_fits`.",
        *(_PROGRAM, _TRAIT, *_VARIANCE),
        key=("program", "trait", "model", "term"),
        sorted_by=("model",),
    ),
    _trials.table(
        "comparison_fits",
        "Multi-trial fits with random partitions and with LDAK-weighted kinships.",
        *(_PROGRAM, _TRAIT, _WEIGHTING, _PARTITION, *_FIT),
        key=("program", "trait", "weighting", "partition", "model"),
    ),
    _trials.table(
        "comparison_variances",
        "The variance components of `comparison_fits`.",
        *(_PROGRAM, _TRAIT, _WEIGHTING, _PARTITION, *_VARIANCE),
        key=("program", "trait", "weighting", "partition", "model", "term"),
    ),
    _trials.table(
        "kinship_correlations",
        "Correlations between the kinships of the multi-trial fits, over all genotyped clones.",
        string("kinship_a", "Such as `donor`, `ldak donor` or `random_1 background`."),
        string("kinship_b", "The other kinship."),
        double("off_diagonal", "The correlation over pairs of different clones."),
        double("diagonal", "The correlation of the diagonals."),
        key=("kinship_a", "kinship_b"),
    ),
    _trials.table(
        "ldak_weights",
        "LDAK's weight for each marker that thinning at r2 0.98 left. Every other marker weighs 0.",
        *SITE,
        double("weight", "About 1 for a marker that no other tags, and less under LD."),
    ),
)

_BLUPS = (
    _blups.table(
        "blups",
        "One value for each phenotyped clone, on the trait's analysed scale.",
        _PROGRAM,
        _TRAIT,
        CLONE,
        long("plots", "Its plots in the fit."),
        double("blup", "Its deviation from the mean, shrunk."),
        double("se", "The square root of its prediction error variance."),
        double("reliability", "1 - condVar / Vg, with lme4's conditional variance."),
        double("deregressed", "blup / reliability; null below a reliability of 0.001."),
        double("weight", "The de-regressed value's weight in prediction."),
        key=("program", "trait", "clone"),
    ),
    _blups.table(
        "trait_summaries",
        "Each trait's values and broad-sense heritability under the model of `blups` (Rabbi's Table 1).",
        _PROGRAM,
        _TRAIT,
        _MODEL,
        long("records", "Plots fitted."),
        long("clones", "Clones."),
        long("trials", "Trials."),
        double("min", "Lowest value."),
        double("mean", "Mean value."),
        double("max", "Highest value."),
        double("intercept", "The fitted mean at average covariates; add it to a BLUP."),
        double("heritability", "Of one plot: Vg over the sum of all variances."),
        double("entry_mean_heritability", "Of a clone's mean over its plots and environments."),
        double("cullis_heritability", "From the error variance of differences between clones."),
        double("interaction_ratio", "The clone-by-environment variances over Vg."),
        double("residual_ratio", "The residual variance over Vg."),
        key=("program", "trait"),
    ),
    _blups.table(
        "trait_correlations",
        "Pearson's correlation between two traits' BLUPs, which Rabbi calls the genetic correlation.",
        _PROGRAM,
        string("trait_a", "One trait."),
        string("trait_b", "The other."),
        long("clones", "Clones with both."),
        double("correlation", "The correlation."),
        double("p", "Its two-sided p-value, taking clones as independent."),
        key=("program", "trait_a", "trait_b"),
    ),
)

_PREDICTION = (
    _prediction.table(
        "predictions",
        "Every genotyped clone's predicted values, without the mean, from each programme's clone values.",
        _PROGRAM,
        _TRAIT,
        CLONE,
        boolean("phenotyped", "Whether its own value was in the fit."),
        double("gebv", "Genomic estimated breeding value."),
        double("reliability", "1 - its error variance over its genetic variance."),
        double("donor_gebv", "The part of `gebv` from diagnostic and tag markers."),
        double("background_gebv", "The rest. Both parts are null without such markers."),
        double("total_value", "Additive plus dominance value (GETGV), from a model with both."),
        double("total_reliability", "Its reliability."),
        key=("program", "trait", "clone"),
    ),
    _prediction.table(
        "prediction_fits",
        "The models behind `predictions`.",
        _PROGRAM,
        _TRAIT,
        string("model", "`all` or `partitioned`, and the same with `_dominance` for total value."),
        long("clones", "Clones with a value and genotypes."),
        double("loglik", "REML log-likelihood, on lme4's scale."),
        double("additive_variance", "For `partitioned`, donor plus background."),
        double("donor_variance", "For `partitioned` only."),
        double("dominance_variance", "For a model with dominance."),
        double("residual_variance", "Of a value whose weight is 1."),
        _REASON,
        key=("program", "trait", "model"),
    ),
    _prediction.table(
        "marker_effects",
        "The effects that give each GEBV as the sum of effect x (ALT dosage - its mean).",
        _PROGRAM,
        _TRAIT,
        *SITE,
        double("effect", "For each copy of ALT."),
    ),
    _prediction.table(
        "folds",
        "The folds, which every model of a programme and trait shares.",
        _PROGRAM,
        _TRAIT,
        _REPEAT,
        _FOLD,
        string("label", "The fold's population, cycle, year, or name in the file."),
        CLONE,
        key=("program", "trait", "repeat", "clone"),
    ),
    _prediction.table(
        "cross_validation",
        "Each clone's GEBV with its fold left out and the variances refitted.",
        *(_PROGRAM, _TRAIT, *_HELD_OUT),
        key=("program", "trait", "model", "repeat", "clone"),
    ),
    _prediction.table(
        "accuracy",
        "The accuracy in each fold of `cross_validation`.",
        *(_PROGRAM, _TRAIT, *_ACCURACY),
        key=("program", "trait", "model", "repeat", "fold"),
    ),
    _prediction.table(
        "random_cross_validation",
        "`cross_validation` under the random partitions.",
        *(_PROGRAM, _TRAIT, _PARTITION, *_HELD_OUT),
    ),
    _prediction.table(
        "random_accuracy",
        "`accuracy` under the random partitions.",
        *(_PROGRAM, _TRAIT, _PARTITION, *_ACCURACY),
        key=("program", "trait", "partition", "model", "repeat", "fold"),
    ),
    _prediction.table(
        "accuracy_differences",
        "What accuracy loses without the donor markers, paired by fold (Wolfe's Figure 6A).",
        _PROGRAM,
        _TRAIT,
        _PARTITION,
        _REPEAT,
        _FOLD,
        double("partitioned_gain", "The accuracy of `partitioned` minus that of `background`."),
        double("all_gain", "The accuracy of `all` minus that of `background`."),
        key=("program", "trait", "partition", "repeat", "fold"),
    ),
    _prediction.table(
        "accuracy_gains",
        "The means of `accuracy_differences`, beside the donor heritability (Wolfe's Figure 6B).",
        _PROGRAM,
        _TRAIT,
        _PARTITION,
        double("partitioned_gain", "Mean over folds."),
        double("all_gain", "Mean over folds."),
        double("donor_heritability", "From this partition's multi-trial fit, if it has one."),
        key=("program", "trait", "partition"),
    ),
)

TABLES = (*_TRIALS, *_BLUPS, *_PREDICTION)
