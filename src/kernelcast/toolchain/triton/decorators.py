"""Unwraps `autotune` and `heuristics` into the plain calls that they would make."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kernelcast.errors import KernelcastError
from kernelcast.toolchain.triton.host import import_triton, users_code
from kernelcast.toolchain.triton.tensors import stand_in


@dataclass(frozen=True)
class TritonCall:
    """`kernel[grid](*args, **keywords)`, short of the grid."""

    kernel: Any
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]
    config: Mapping[str, Any] = field(default_factory=dict)
    """Those of the keywords that an autotuner's config set."""

    @property
    def named(self) -> dict[str, Any]:
        return dict(zip(self.kernel.arg_names, self.args, strict=False)) | dict(self.keywords)


def jit_function(kernel: Any) -> Any:
    """The `@triton.jit` function under any decorators."""
    inner = kernel
    while not isinstance(inner, import_triton().JITFunction):
        if type(inner).__name__ == "InterpretedFunction":
            raise KernelcastError("the kernel was defined under TRITON_INTERPRET=1; unset it")
        if (inner := getattr(inner, "fn", None)) is None:
            name = getattr(kernel, "__name__", f"a {type(kernel).__name__}")
            raise KernelcastError(f"{name} is not a Triton kernel; name a @triton.jit function")
    return inner


def option_names() -> set[str]:
    """The keywords of a launch that go to the compiler, such as `num_warps`."""
    options = import_triton("backends.nvidia.compiler").CUDAOptions
    return {each.name for each in dataclasses.fields(options)} - {"arch", "warp_size"}


def calls(call: TritonCall) -> Iterator[TritonCall]:
    """One call of the `@triton.jit` function for each config that is in the running."""
    kernel = call.kernel
    if kernel is jit_function(kernel):
        yield call
    elif hasattr(kernel, "configs"):
        for config, settings in _candidates(call):
            # A hook may set a descriptor's block shape, so each config gets its own arguments.
            keywords = {name: stand_in(value) for name, value in call.keywords.items()}
            args = stand_in(call.args)
            free = {k: v for k, v in settings.items() if k not in call.named}
            inner = TritonCall(kernel.fn, args, keywords | free, {**call.config, **settings})
            if config.pre_hook:
                with users_code("the pre_hook of an autotune config"):
                    config.pre_hook(inner.named)
            yield from calls(inner)
    else:
        for name, rule in getattr(kernel, "values", {}).items():
            if name not in call.named:
                with users_code(f"the heuristic for {name}"):
                    call = replace(call, keywords={**call.keywords, name: rule(call.named)})
        yield from calls(replace(call, kernel=kernel.fn))


def _candidates(call: TritonCall) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The configs that agree with the call. If none does, the call's values override each."""
    given, tuner = call.named, copy.copy(call.kernel)
    tuned = {name for config in tuner.configs for name in config.all_kwargs()}
    agreeing = [
        config
        for config in tuner.configs
        if all(given.get(name, value) == value for name, value in config.all_kwargs().items())
    ]
    configs = agreeing or tuner.configs
    if len(agreeing) > 1:
        tuner.configs = agreeing
        tuner.nargs = dict(zip(tuner.arg_names, call.args, strict=False))
        if early := tuner.early_config_prune:  # it may look for a positional argument by name
            tuner.early_config_prune = lambda found, _, **rest: early(found, given, **rest)
        with users_code("prune_configs_by"):
            configs = tuner.prune_configs(
                {k: v for k, v in call.keywords.items() if k not in tuned}
            )
    seen = []
    for config in configs:
        settings = {name: given.get(name, value) for name, value in config.all_kwargs().items()}
        if settings not in seen:
            seen.append(settings)
            yield config, settings
