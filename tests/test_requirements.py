"""The declared ranges of dependencies admit only versions that can work."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from onlinesvc.v1.service_pb2_grpc import GRPC_GENERATED_VERSION

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
DECLARED = {each.name: each for each in map(Requirement, PROJECT["dependencies"] + EXTRAS)}
PINNED = {
    each.name: Version(next(iter(each.specifier)).version)
    for each in map(Requirement, (ROOT / "constraints.txt").read_text().splitlines())
}


def test_the_pinned_versions_are_in_range():
    outside = [n for n in PINNED.keys() & DECLARED if PINNED[n] not in DECLARED[n].specifier]
    assert outside == []


def test_no_grpcio_is_admitted_that_the_stubs_refuse():
    [least] = DECLARED["grpcio"].specifier
    assert Version(least.version) >= Version(GRPC_GENERATED_VERSION)


@pytest.mark.parametrize(("platform", "wanted"), [("win32", False), ("linux", True)])
def test_uvloop_is_asked_for_only_where_it_exists(platform, wanted):
    assert DECLARED["uvloop"].marker.evaluate({"sys_platform": platform}) == wanted


def test_libraries_whose_private_parts_are_used_are_capped():
    learn, redis = PINNED["scikit-learn"], PINNED["redis"]
    assert f"{learn.major}.{learn.minor + 1}" not in DECLARED["scikit-learn"].specifier
    assert f"{redis.major + 1}.0" not in DECLARED["redis"].specifier
