# Wolfe et al. 2019: HAPMIX on the discovery panel, as a check on the diagnostic markers.
ancestry:
  copying:
    mode: diploid
    recipients: 10
    generations: 4
    donor_share: 0.2
    miscopying: [0.05, 0.05]
    mutation: [0.2, 0.2]
    miscopied_mutation: 0.01
    recombination: [700, 900]
    threshold: 0.9
    # The paper used every site, which on its 28 million takes days of processor time. `spacing: 1` does that.
    spacing: 5000
    # A study without a phased donor panel still gets the rest of the analysis.
    required: false
