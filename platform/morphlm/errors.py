"""The one exception that means "bad input"."""


class InputError(Exception):
    """Something that the user can put right. Commands print it and exit with status 2."""

    def __init__(self, where: str, cause: str, remedy: str) -> None:
        # All three go to `args`, so that the error survives the trip back from a Ray worker.
        super().__init__(where, cause, remedy)
        self.where, self.cause, self.remedy = where, cause, remedy

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}. {self.remedy}."
