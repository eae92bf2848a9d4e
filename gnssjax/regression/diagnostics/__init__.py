"""How well a model fits (Dorahy et al., sections 2, 3 and 5), as numbers. `gnssjax.report` draws them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
