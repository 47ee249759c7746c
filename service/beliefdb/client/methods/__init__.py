"""The methods of `Client`, in one mixin class for each group of routes."""
