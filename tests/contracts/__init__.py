"""What every adapter of a port must do."""

import pytest

pytest.register_assert_rewrite("tests.contracts.scheduler", "tests.contracts.provider")
