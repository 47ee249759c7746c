"""Provide numerical algorithms: exact arithmetic, quadrature, root finding and special functions."""
