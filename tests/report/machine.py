"""Prints the versions and settings that a report starts with."""

import importlib.metadata
import os
import platform
import re
import shutil
import subprocess

from tests.report.privacy import SETTINGS

print(platform.platform(), "Python", platform.python_version())
print(platform.freedesktop_os_release()["PRETTY_NAME"])
for package in sorted(importlib.metadata.distributions(), key=lambda package: package.name):
    if re.match("jitsycl|numba|numpy|llvmlite|dpctl|dpnp|intel.(sycl|opencl)|torch|cuda", package.name):
        print(package.name, package.version)
for name in sorted(filter(SETTINGS.match, os.environ)):
    print(f"{name}={os.environ[name]}")
for command in (
    ["git", "describe", "--always", "--dirty"],
    ["dpkg-query", "--show", "intel-opencl-icd", "libze*", "*level-zero*", "libigc*", "intel-igc*"],
):
    if shutil.which(command[0]):
        subprocess.run(command, stderr=subprocess.DEVNULL, check=False)
