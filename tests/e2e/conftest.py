"""Fixtures of the end-to-end tests. FLUORO names the tool under test (default: build/fluoro)."""

import pytest
from harness import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(params=["gcc", "clang-22"])
def compiler(request):
    return request.param
