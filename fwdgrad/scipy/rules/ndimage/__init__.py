"""`scipy.ndimage`: linear filters and resampling."""

from . import filters, resampling  # noqa: F401
