"""The warnings that fits give."""


class ConvergenceWarning(UserWarning):
    """A fit stopped short of the optimum, or a descent's steps are too large."""


class SeparationWarning(UserWarning):
    """Some columns predict some labels perfectly, so the unpenalised optimum is at infinity."""


class CollinearityWarning(UserWarning):
    """Some columns are linear combinations of others, so their unpenalised coefficients are not determined."""
