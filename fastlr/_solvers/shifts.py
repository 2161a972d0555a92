"""Conversions between the parameters for X and those for `X - shift`. Only the intercepts differ."""

from fastlr._kernels import Floats


def shifted(theta: Floats, shift: Floats | None) -> Floats:
    """The parameters for `X - shift`, from those for X."""
    theta = theta.copy()
    if shift is not None:
        intercepts = theta[:, -1]
        intercepts += theta[:, :-1].dot(shift)
    return theta


def shifted_root(root: Floats, shift: Floats | None) -> Floats:
    """The root for `X - shift`, from that for X."""
    if shift is None:
        return root
    blocks = root.reshape(len(root) // (shift.size + 1), shift.size + 1, root.shape[1]).copy()
    intercepts = blocks[:, -1]
    intercepts += shift @ blocks[:, :-1]
    return blocks.reshape(root.shape)


def undone(shift: Floats | None) -> Floats | None:
    """The shift that leads back to X."""
    return None if shift is None else -shift
