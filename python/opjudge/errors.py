"""What the Python call raises, besides the AssertionError of a finding."""


class CheckError(Exception):
    """The check could not be made, so nothing was judged."""


class Untraceable(CheckError):
    """The reference does something that opjudge cannot express."""


class Inexpressible(Exception):
    """No operator says what one call of PyTorch does. The message, if any, is the reason."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Inexpressible(otherwise)
