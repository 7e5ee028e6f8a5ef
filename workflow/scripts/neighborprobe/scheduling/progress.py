"""How far a run has come and how long it will take, from when its jobs start and end."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

from neighborprobe.scheduling.bars import Bar

PREPARING, REPORTING = "Sentences and checks", "Tables and figures"
# The rules of each stage. Any other rule makes a table or a figure.
STAGES = {
    PREPARING: (
        *("claim_results", "save_config", "check_lexicon", "generate_sentences", "import_dataset"),
        *("search_treebank", "list_candidates", "screen_candidates", "check_transfer"),
        *("fetch_release", "size_weights", "fetch_weights", "fetch_passing_weights"),
        *("check_encoder", "prepare", "audit_sentences"),
    ),
    "Embedding": ("embed_sentences", "embed_one_store", "embed_passing_stores"),
    "Probing": ("train_probes", "train_one_run"),
    "Measures": ("take_measure",),
    "Behavior": ("score_behavior",),
    "Interventions": ("intervene",),
    REPORTING: (),
}
BAR_WIDTH = 10


def stage_of(rule: str) -> str:
    return next((stage for stage, rules in STAGES.items() if rule in rules), REPORTING)


def is_long(rule: str) -> bool:
    """Whether its jobs may take any time, so that the jobs of other rules say nothing of them."""
    return stage_of(rule) not in (PREPARING, REPORTING)


@dataclass
class Job:
    rule: str
    wildcards: dict[str, str]
    log: str | None = None
    parts: int = 1  # how many progress bars it will go through
    bars: dict[str, Bar] = field(default_factory=dict)
    seconds: float = 0
    # Each second of the run is shared out among the jobs that ran in it, so costs add up to the time on the clock,
    # whatever limits the jobs: cores, a GPU or a queue.
    cost: float = 0

    @property
    def title(self) -> str:
        return " ".join([self.rule, *self.wildcards.values()])

    @property
    def done(self) -> Bar:
        """Of its own work. The bars of a library that loads a model do not name the encoder."""
        own = [bar for title, bar in self.bars.items() if self.wildcards.get("encoder", "") in title.split()]
        return Bar(sum(bar.share for bar in own) / max(self.parts, len(own), 1), sum(bar.seconds for bar in own))


class Progress:
    """Times are in seconds from the start of the run."""

    def __init__(self, planned: Mapping[str, int]) -> None:
        self.waiting = Counter(planned)
        self.running: dict[int, Job] = {}
        self.finished: dict[str, list[Job]] = defaultdict(list)
        self.total = self.waiting.total()
        self._now: float | None = None

    def advance(self, now: float) -> None:
        passed, self._now = now - (now if self._now is None else self._now), now
        for job in self.running.values():
            job.seconds += passed
            job.cost += passed / len(self.running)

    def start(self, number: int, job: Job, now: float) -> None:
        self.advance(now)
        self.waiting[job.rule] = max(0, self.waiting[job.rule] - 1)
        self.running[number] = job

    def drop(self, number: int, now: float) -> Job | None:
        self.advance(now)
        return self.running.pop(number, None)

    def finish(self, number: int, now: float) -> str | None:
        """Returns the stage, if this job was its last."""
        if (job := self.drop(number, now)) is None:
            return None
        self.finished[job.rule].append(job)
        unfinished = [*+self.waiting, *(other.rule for other in self.running.values())]
        return None if stage_of(job.rule) in map(stage_of, unfinished) else stage_of(job.rule)

    def steps_done(self, stage: str | None = None) -> int:
        return sum(len(jobs) for rule, jobs in self.finished.items() if stage in (None, stage_of(rule)))

    def time_left(self) -> tuple[float, list[str]] | None:
        """Seconds, and the stages that they leave out because none of their jobs has yet been timed."""
        left = [(job, self._left_of(job)) for job in self.running.values()]
        timed = [(job, seconds) for job, seconds in left if seconds is not None]
        total = sum(seconds for _, seconds in timed) / max(1, len(left))
        short = [job.cost for rule, jobs in self.finished.items() if not is_long(rule) for job in jobs]
        untimed = set()
        for rule, count in (self.waiting + Counter(job.rule for job, seconds in left if seconds is None)).items():
            costs = [job.cost for job in self.finished[rule]]
            costs = costs or [job.cost + seconds / len(left) for job, seconds in timed if job.rule == rule]
            if costs or (short and not is_long(rule)):
                total += count * fmean(costs or short)
            elif is_long(rule):
                untimed.add(stage_of(rule))
        known = [*(job.rule for job, _ in timed), *(rule for rule, jobs in self.finished.items() if jobs)]
        if not known or (untimed and not any(map(is_long, known))):
            return None
        longest = max((seconds for _, seconds in timed), default=0)
        return max(total, longest), [stage for stage in STAGES if stage in untimed]

    def _left_of(self, job: Job) -> float | None:
        share, seconds = job.done
        if share and seconds:
            return seconds * (1 - share) / share
        earlier = self.finished[job.rule]
        alike = [each for each in earlier if each.wildcards.get("encoder") == job.wildcards.get("encoder")] or earlier
        return max(0, fmean(each.seconds for each in alike) - job.seconds) if alike else None

    def line(self, now: float) -> str:
        """Such as "Probing [####......] 12/30, 1:05, about 4 min left: bert subject_number 45%"."""
        self.advance(now)
        job = max(self.running.values(), key=lambda job: (is_long(job.rule), job.seconds), default=None)
        stages = set(map(stage_of, [job.rule] if job else +self.waiting))
        stage = next((stage for stage in STAGES if stage in stages), REPORTING)
        done = self.steps_done()
        bar = "#" * (BAR_WIDTH * done // max(1, self.total))
        text = f"{stage} [{bar:.<{BAR_WIDTH}}] {done}/{self.total}, {clock(now)}"
        if (left := self.time_left()) and stage not in left[1]:
            text += f", about {roughly(left[0])} left" + f" plus {', '.join(left[1]).lower()}" * bool(left[1])
        if job and job.bars:
            title, (share, _) = list(job.bars.items())[-1]
            return f"{text}: {title} {share:.0%}"
        return f"{text}: {' '.join(job.wildcards.values())}" if job and job.wildcards else text


def clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def roughly(seconds: float) -> str:
    if seconds <= 50:
        return f"{10 * max(1, math.ceil(seconds / 10))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
