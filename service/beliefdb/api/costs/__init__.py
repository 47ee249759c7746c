"""The cost estimators of the routes. Each takes the arguments of its route's handler.

An estimator only reads rows, through the request, which keeps them for the handler. The coefficients are
processor times on the machine of docs/performance.md, and need to be right only within a factor of about 2.
"""
