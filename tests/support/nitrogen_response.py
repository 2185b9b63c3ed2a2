"""Synthetic purple-leaf ratios for a trial of four nitrogen rates with 15 plots each."""

import numpy as np

NITROGEN_RATES_KG_HA = np.repeat([0.0, 75, 150, 225], 15)
TRUE_AMPLITUDE = 0.31
TRUE_DECAY_RATE = 0.022


def compute_true_ratio(nitrogen_kg_ha):
    return TRUE_AMPLITUDE * np.exp(-TRUE_DECAY_RATE * nitrogen_kg_ha)


def make_noisy_ratios(seed):
    rng = np.random.default_rng(seed)
    multiplicative_noise = rng.normal(1, 0.15, len(NITROGEN_RATES_KG_HA))
    additive_noise = rng.normal(0, 0.003, len(NITROGEN_RATES_KG_HA))
    return (compute_true_ratio(NITROGEN_RATES_KG_HA) * multiplicative_noise + additive_noise).clip(0)
