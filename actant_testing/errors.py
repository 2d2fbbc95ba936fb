"""The two ways in which the harness says no."""


class SetupError(Exception):
    """The input or the machine is wrong, so nothing was checked. Commands exit with status 2."""


class HarnessFailure(AssertionError):
    """Something that should hold did not. The text is the whole report."""
