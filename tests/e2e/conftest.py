"""Fixtures of the end-to-end tests. FLUORO names the tool under test (default: build/fluoro)."""

import pytest
from browser import Browser
from harness import Project
from xray_driver import Drivers


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(params=["gcc", "clang-22"])
def compiler(request):
    return request.param


@pytest.fixture(scope="session")
def steps(tmp_path_factory):
    """tests/programs/record/steps.c, built with sleds."""
    return Project(tmp_path_factory.mktemp("steps")).build("record/steps.c", "-pthread")


@pytest.fixture(scope="session")
def confined(tmp_path_factory):
    """tests/programs/record/confined.c, built with sleds."""
    return Project(tmp_path_factory.mktemp("confined")).build("record/confined.c", "-pthread")


@pytest.fixture(scope="session")
def drivers(tmp_path_factory):
    """tests/programs/xray_api/driver.cc, for each compiler and runtime."""
    return Drivers(tmp_path_factory.mktemp("drivers"))


@pytest.fixture(scope="module")
def chromium():
    with Browser() as started:
        yield started


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.problems() == []
