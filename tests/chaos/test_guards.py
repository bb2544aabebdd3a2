from dataclasses import replace

import pytest

from chaos import faults, guards, removals
from chaos.checker import RULES


@pytest.mark.parametrize("guard", guards.GUARDS.values(), ids=guards.GUARDS)
def test_each_guard_names_a_seam_a_rule_and_faults_that_exist(guard):
    guards.check_seams(guard)

    assert guard.rule in RULES
    assert set(guard.faults) <= set(faults.KINDS)


def test_a_seam_that_is_gone_is_named_before_anything_is_copied(tmp_path):
    moved = guards.Patch("domain.transitions", "no_such_rule", removals.nothing)

    with pytest.raises(guards.SeamGone, match="no_such_rule"):
        guards.copy_without(replace(guards.GUARDS["lease-lapse"], patches=[moved]), tmp_path)

    assert not list(tmp_path.iterdir())
