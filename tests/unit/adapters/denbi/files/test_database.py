import pytest

from adapters.denbi.files.database import import_run_times
from controller.model.errors import Misconfigured
from controller.policy import HistoryRules
from controller.state.history import History, RunTimes
from tests.support.denbi import write_their_database


def test_runs_are_merged_by_our_cleaned_name_and_what_we_learnt_stays(tmp_path):
    file = write_their_database(tmp_path, small={"map_": [100, 200], "sort": [5], "new": []}, large={"map": [600]})
    ours = History({"sort": RunTimes(9, 50, 1)})
    history = import_run_times(ours, file, HistoryRules())
    assert history.by_name == {"map": RunTimes(3, 300, 1_700_000_000), "sort": RunTimes(9, 50, 1)}
    assert import_run_times(history, file, HistoryRules()) == history


@pytest.mark.parametrize(
    "text",
    ["", "[]", "[" * 5000, '{"flavor_name": {"a": {"similar_data": {"b": {"job_sum": NaN, "job_cnt": 1}}}}}'],
    ids=["empty", "a list", "deep", "not a number"],
)
def test_a_damaged_file_is_named(tmp_path, text):
    (file := tmp_path / "database.json").write_text(text)
    with pytest.raises(Misconfigured, match="is not the old script's history"):
        import_run_times(History(), file, HistoryRules())
