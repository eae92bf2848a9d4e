from .surfaces import plot_surfaces as plot_surfaces
