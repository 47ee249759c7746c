"""Solve the normal equations of a Gram matrix by the fastest method that is accurate for it."""

from beliefdb.stats.numerics.exact_linalg import SweepResult, solve_by_sweeping
from beliefdb.stats.numerics.gram_encoding import MAX_NARROW_DIMENSION
from beliefdb.stats.numerics.gram_matrix import GramMatrix
from beliefdb.stats.numerics.refined_linalg import RefinedSolution, solve_by_refinement

type Solution = SweepResult | RefinedSolution


def solve_normal_equations(matrix: GramMatrix, dimension: int) -> Solution:
    """Regress the last of the `dimension` variables of `matrix` on the others.

    A narrow matrix is swept, so that a response has the same bits as the posterior that its entry stores.
    """
    if dimension > MAX_NARROW_DIMENSION and (solution := solve_by_refinement(matrix, dimension)):
        return solution
    return solve_by_sweeping(matrix.to_fractions(dimension))
