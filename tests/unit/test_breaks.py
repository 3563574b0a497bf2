import pytest

from tests.mutants.breaks import BREAKS, ROOT


@pytest.mark.parametrize("fault", BREAKS, ids=lambda fault: fault.name)
def test_each_break_of_make_mutants_still_fits_the_code(fault):
    compile(fault.applied_to((ROOT / fault.file).read_text()), fault.file, "exec")

    assert fault.promise or (ROOT / "tests" / fault.tests.partition("::")[0]).exists()
