"""Where was the receiver? One Kalman filter and smoother, and the methods built on it."""
