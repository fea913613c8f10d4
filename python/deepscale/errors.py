"""The exceptions of the package. What a model raises stays as it is, on the rank where it did."""


class Error(RuntimeError):
    """The base of them all."""


class UsageError(Error, ValueError):
    """A mistake in the script or its inputs. A job is not restarted for it."""


class RankFailed(Error):
    """Another rank raised the exception that this one quotes. The call has had no effect on any rank."""


class PeerLost(Error):
    """Another rank has gone, so this process must end too."""
