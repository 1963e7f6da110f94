"""The hardware and the versions that figures were measured with."""

import os
import platform
import shutil
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGES = ("fusersym", "numpy", "numba", "numba-cuda", "sympy", "torch", "triton", "numexpr")


def describe() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in metadata.distributions():
        if (name := package.name or "") in PACKAGES or name.startswith("nvfuser"):
            versions.setdefault(name, package.version)
    return {"gpu": _gpu(), "cpu": _cpu(), "cores": os.cpu_count(), "versions": versions}


def sentence(machine: dict[str, Any]) -> str:
    hardware = filter(None, [machine["gpu"], f"{machine['cores']} cores of {machine['cpu']}"])
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"Measured on {' and '.join(hardware)}, with {versions}."


def _gpu() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.strip() if answer.returncode == 0 else None


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
