"""The two ways in which users' input fails."""


class CorpusError(ValueError):
    """The run cannot go on. The message names the cause and the remedy."""


class UtteranceError(ValueError):
    """One utterance cannot be aligned; a run lists it with this reason and goes on."""
