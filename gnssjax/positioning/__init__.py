"""Where was the receiver, and how surely? One Kalman filter and smoother, and the methods built on it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
