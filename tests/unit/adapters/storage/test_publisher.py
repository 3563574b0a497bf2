import os
from dataclasses import replace

import pytest

from adapters.storage.heartbeat import read_heartbeat
from adapters.storage.lock import hold_folder
from adapters.storage.published_status import PublishedStatus
from adapters.storage.publisher import FilePublisher, read_published_status
from controller.model.plan import JobVerdict
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason
from controller.ports import Heartbeat
from tests.support.publications import NOON, Machine, disk_full_at, job, publication

LOCKED_OUT = Problem(Trouble.LOCKED_OUT, "provider", "The password is wrong.", "Store a new one.")


def with_waiting_jobs(count):
    ids = tuple(map(str, range(count)))
    verdict = JobVerdict(ids, JobReason.QUOTA, "waits for quota.", count)
    return publication(NOON, Machine("w1"), jobs=[job(id, name="secret project") for id in ids], verdicts=[verdict])


@pytest.fixture
def publisher(tmp_path):
    return FilePublisher(tmp_path)


def test_a_reader_gets_the_plan_but_not_the_snapshot(publisher, tmp_path):
    published = with_waiting_jobs(1000)
    publisher.publish(published)
    assert read_published_status(tmp_path) == PublishedStatus.of(published)
    text = (tmp_path / "published.json").read_text()
    assert "secret project" not in text
    assert len(text) < 10 * 1000


def test_every_user_can_read_it_whatever_the_umask(tmp_path):
    folder, umask = tmp_path / "state", os.umask(0o077)
    try:
        with hold_folder(folder, "fleetkeeper run"):
            FilePublisher(folder).publish(publication())
    finally:
        os.umask(umask)
    modes = [path.stat().st_mode & 0o007 for path in (folder, folder / "published.json", folder / "heartbeat.json")]
    assert modes == [0o5, 0o4, 0o4]


def test_a_heartbeat_carries_the_problems_of_the_last_pass(publisher, tmp_path):
    problems = LOCKED_OUT, replace(LOCKED_OUT, lasting=True), replace(LOCKED_OUT, blocks_jobs=True)
    publisher.publish(publication(problems=problems))
    publisher.beat(Heartbeat(NOON + 5, NOON + 4, None))
    heartbeat = read_heartbeat(tmp_path)
    assert (heartbeat.at, heartbeat.cluster_read_at, heartbeat.problems) == (NOON + 5, NOON + 4, problems)


def test_a_deleted_plan_is_published_again_with_the_next_heartbeat(publisher, tmp_path):
    publisher.publish(publication())
    (tmp_path / "published.json").unlink()
    publisher.beat(Heartbeat(NOON + 5, None, None))
    assert read_published_status(tmp_path).at == NOON


def test_on_a_full_disk_the_heartbeat_says_so_and_the_plan_follows_once_there_is_room(publisher, tmp_path):
    with disk_full_at(1000):
        publisher.publish(with_waiting_jobs(1000))
    assert [problem.trouble for problem in read_heartbeat(tmp_path).problems] == [Trouble.CANNOT_WRITE]
    publisher.beat(Heartbeat(NOON + 5, None, None))
    assert read_heartbeat(tmp_path).problems == ()
    assert read_published_status(tmp_path).waiting == 1000


def test_the_heartbeat_goes_on_where_no_new_file_can_be_made(publisher, tmp_path):
    publisher.publish(publication())
    (tmp_path / ".heartbeat.json.draft").mkdir()
    publisher.beat(Heartbeat(NOON + 5, None, None))
    heartbeat = read_heartbeat(tmp_path)
    assert (heartbeat.at, [problem.blocks_jobs for problem in heartbeat.problems]) == (NOON + 5, [True])


def test_a_vanished_folder_does_not_stop_the_controller(tmp_path):
    FilePublisher(tmp_path / "gone").publish(publication())
    assert read_published_status(tmp_path / "gone") is None


def test_a_controller_that_ends_leaves_its_plan_but_no_heartbeat(publisher, tmp_path):
    publisher.publish(publication())
    publisher.close()
    assert (read_published_status(tmp_path).at, read_heartbeat(tmp_path)) == (NOON, None)


def test_a_command_that_serves_itself_does_not_pass_for_a_controller(publisher, tmp_path):
    publisher.publish(publication())
    FilePublisher(tmp_path, beats=False).publish(publication(NOON + 5))
    assert (read_published_status(tmp_path).at, read_heartbeat(tmp_path)) == (NOON + 5, None)


@pytest.mark.parametrize("content", ["", "[]", '{"at": 1', '{"at": null, "problems": []}'])
def test_files_that_a_crash_spoilt_count_as_absent(tmp_path, content):
    for name in ("published.json", "heartbeat.json"):
        (tmp_path / name).write_text(content)
    assert (read_published_status(tmp_path), read_heartbeat(tmp_path)) == (None, None)
