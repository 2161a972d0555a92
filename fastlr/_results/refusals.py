"""What a result cannot give for some kinds of model, and what to do instead. It gives everything else."""

# For each `LogitResult._kind`: what users call it, and the remedy for each call that it refuses.
REFUSED: dict[str, tuple[str, dict[str, str]]] = {
    "logit": ("a fit of logit", {}),
}


def check(kind: str, call: str) -> None:
    """Raise if this kind of model refuses the call."""
    model, remedies = REFUSED[kind]
    if call in remedies:
        raise TypeError(f"{call} is not available for {model}. {remedies[call]}")
