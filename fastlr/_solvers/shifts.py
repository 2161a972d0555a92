"""Conversions between the parameters for X and those for `X - shift`. Only the intercepts differ."""

from fastlr._kernels import Floats


def shifted(theta: Floats, shift: Floats | None) -> Floats:
    """The parameters for `X - shift`, from those for X."""
    theta = theta.copy()
    if shift is not None:
        intercepts = theta[:, shift.size :].T
        intercepts += theta[:, : shift.size].dot(shift)
    return theta


def shifted_root(root: Floats, shift: Floats | None, outputs: int = 0) -> Floats:
    """The root for `X - shift`, from that for X. The `outputs` must be given if one can have several intercepts."""
    if shift is None:
        return root
    outputs = outputs or len(root) // (shift.size + 1)
    blocks = root.reshape(outputs, len(root) // outputs, root.shape[1]).copy()
    intercepts = blocks[:, shift.size :]
    intercepts += (shift @ blocks[:, : shift.size])[:, None]
    return blocks.reshape(root.shape)


def undone(shift: Floats | None) -> Floats | None:
    """The shift that leads back to X."""
    return None if shift is None else -shift
