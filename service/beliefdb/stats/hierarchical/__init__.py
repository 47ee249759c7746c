"""The hierarchical model of rankings and fitted priors: each unit's parameter is from one population."""
