"""The name under which the lower layers load `gamma_quantile_in_a`."""

from .rules.special import gamma_quantile_in_a as gamma_quantile_in_a
