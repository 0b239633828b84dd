"""The Hatchling build hook, which puts the native library into a wheel or an editable checkout.

Set DUALSVM_TARGET to a name in `targets.py` to make a wheel for another platform.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from runpy import run_path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeLibraryHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        command = [sys.executable, "-m", "native_build"]
        if version == "editable":
            self._run(command)
            return

        # Hatchling loads this file by its path, so it cannot import its neighbours.
        find_target = run_path(str(Path(__file__).with_name("targets.py")))["find_target"]
        target = find_target(os.environ.get("DUALSVM_TARGET"))
        command += ["--target", target.name, "--output", self._folder.name]
        self._run(command)

        library = Path(self._folder.name, target.library_name)
        build_data["force_include"][str(library)] = f"dualsvm/_runtime/{library.name}"
        build_data["pure_python"] = False
        build_data["tag"] = f"cp311-abi3-{target.wheel_tag}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()

    def _run(self, command: list[str]) -> None:
        """A traceback from here would bury the build's own message."""
        if subprocess.run(command, cwd=self.root).returncode:
            self._folder.cleanup()
            raise SystemExit("dualsvm's native library could not be built. The cause is above.")
