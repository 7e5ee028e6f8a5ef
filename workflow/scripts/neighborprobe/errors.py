"""The one exception that users are meant to see."""


class InputError(Exception):
    """A mistake that the user can mend. The message names the place, the cause and the remedy."""
