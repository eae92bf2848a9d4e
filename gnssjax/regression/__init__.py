"""Bayesian distributional regression of measurement errors (Dorahy et al., 2026)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
