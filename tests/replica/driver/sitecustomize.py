"""On PYTHONPATH, this gives every process a simulated H100 in place of the NVIDIA driver."""

import importlib.util
import sys
from importlib.machinery import PathFinder


class Finder:
    """Waits until the CUDA back end is imported, as the campaign sets up its own path first."""

    def find_spec(self, name, path, target=None):
        if name != "kernelcast.measure.cuda":
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_replace(module):
            load(module)
            module.open_cuda = open_simulated

        spec.loader.exec_module = load_and_replace
        return spec


def open_simulated(index, sms=None):
    return importlib.import_module("simulated_h100").opened(index, sms)


sys.meta_path.insert(0, Finder())
