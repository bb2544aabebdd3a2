import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


@pytest.fixture
def pins(pytestconfig):
    lines = (pytestconfig.rootpath / "constraints.txt").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def test_each_constraint_is_one_exact_version_and_names_no_host(pins, pytestconfig):
    assert [pin for pin in pins if [bound.operator for bound in pin.specifier] != ["=="]] == []
    assert "://" not in (pytestconfig.rootpath / "constraints.txt").read_text()


def test_each_dependency_is_pinned_to_a_version_that_it_allows(pins, pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    pinned = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins}

    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]):
        version = pinned.get(canonicalize_name(wanted.name))
        assert version, f"{wanted} has no pin: run `make constraints`"
        assert version in wanted.specifier, f"{wanted} is pinned to {version}: run `make constraints`"
