"""Compare parsed rows with earlier imports, so that no row is counted twice."""
