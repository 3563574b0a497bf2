"""Our part of a job's AdminComment that gives its reason, such as `{fleetkeeper: limit (policy.max_workers)}`."""

import re

from adapters.slurm.holds import MARK

# A setting's key can hold a pattern with square brackets, so these are braces.
_OURS = re.compile(r"\{fleetkeeper: ([^{}]*)\}")


def reason_in(admin_comment: str) -> str | None:
    """Returns our reason, "" if there is none, or None if there is only someone else's text."""
    if ours := _OURS.search(admin_comment):
        return ours[1]
    return None if admin_comment.replace(MARK, "").strip() else ""


def with_reason(admin_comment: str, reason: str) -> str:
    """Returns the comment with this reason in place of ours. One that has only someone else's text stays as it is."""
    ours = f"{{fleetkeeper: {reason}}}" if reason else ""
    if found := _OURS.search(admin_comment):
        before, after = admin_comment[: found.start()], admin_comment[found.end() :]
        return (
            before + ours + after if ours else before.removesuffix(" ") + after if before else after.removeprefix(" ")
        )
    return admin_comment if reason_in(admin_comment) is None else " ".join(filter(None, [admin_comment, ours]))
