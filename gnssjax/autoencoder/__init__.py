"""An interpretable auto-encoder of signal strength and code minus carrier (Barbero et al., 2026)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
