"""Which jobs are alike, so that one's run time says something about another's."""

import re
from functools import lru_cache
from typing import NamedTuple, Self

from controller.model.cluster import FinishedJob, Job
from controller.model.resources import Resources
from controller.policy import HistoryRules

_LONGEST = 200
_GENERATED_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Snakemake puts a rule's wildcards in the comment, and Nextflow a task's tag in brackets.
_VARYING = re.compile(r"_wildcards_.*|\(.*\)|\[.*\]|[0-9]+", re.DOTALL)


class Kind(NamedTuple):
    """One user's jobs of one size and name. An empty size or name stands for any."""

    user: str
    size: str
    name: str

    @classmethod
    def of(cls, job: Job | FinishedJob, rules: HistoryRules) -> Self:
        size = job.needs[0].size if isinstance(job, Job) else job.size
        return cls(job.user, size_key(size), name_key(job.name, job.comment, rules))

    @classmethod
    def from_key(cls, key: str) -> Self:
        return cls(*key.split("\n", 2))

    @property
    def key(self) -> str:
        return "\n".join(self)

    @property
    def of_any_size(self) -> Self:
        return type(self)(self.user, "", self.name)

    @property
    def of_any_name(self) -> Self:
        return type(self)(self.user, self.size, "")


def name_key(name: str, comment: str, rules: HistoryRules) -> str:
    """Returns the job's name or comment without the parts that vary, or "" if only its size can match it."""
    if rules.match_by == "size":
        return ""
    by_comment = rules.match_by == "comment" or (comment and rules.match_by == "auto" and _GENERATED_ID.search(name))
    text = (comment if by_comment and comment else name)[:_LONGEST]
    if rules.remove_pattern:
        text = rules.remove_pattern.sub("", text)
    return (_VARYING.sub("", text) if rules.clean_names else text).strip("_-. ")


@lru_cache(maxsize=16384)
def size_key(size: Resources) -> str:
    return str(size._replace(tmp_mib=0))
