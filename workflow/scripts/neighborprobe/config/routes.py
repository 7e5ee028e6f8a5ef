"""The config's `routes` section."""

from neighborprobe.config.fields import Count, Name, Section, Subset

# In `read`, this stands for the model's own answer. Any other name is a position.
ANSWER = "answer"
# In routes.tsv these are no positions. The last two are in storage/routes.py, which a dry run must not import.
RESERVED_POSITIONS = (ANSWER, "rest", "all")


class Routes(Section):
    read: Subset[Name] = []
    """Where the routes end: `answer` for the model's own log-odds, or a position for those of a linear probe there.
    Each applies to the tasks that have it."""
    messages: Count = 50
    """How many messages are swapped one by one, of those that a gradient estimates to be the strongest."""
    heads: bool = False
    """Also swaps every head at every position, which takes far longer."""
    sentences: Count | None = None
    """Traces about this many of a task's test sentences, in whole pairs from all its folds and words. By default all
    are traced. The probes are trained on all sentences in either case."""
