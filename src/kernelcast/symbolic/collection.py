"""The collection of calibration kernels, chosen by tags."""

import difflib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.generators import BUILT_IN, Generator
from kernelcast.symbolic.records import KernelCase

_GENERATORS = {generator.name: generator for generator in BUILT_IN}
_MOST_KERNELS = 2000


def generators() -> tuple[Generator, ...]:
    """The built-in generators, then the registered ones."""
    return tuple(_GENERATORS.values())


def register_generator(generator: Generator) -> None:
    """Add a generator for this process. It replaces an earlier one of yours with that name."""
    if any(generator.name == each.name for each in BUILT_IN):
        raise KernelcastError(f"'{generator.name}' is a built-in generator; choose another name")
    for word in (generator.name, *generator.tags, *generator.arguments):
        if not re.fullmatch(r"[\w.-]+", word):
            raise KernelcastError(f"'{word}' cannot be in a tag; use letters, digits and _ . -")
    for name, values in generator.arguments.items():
        if not values or isinstance(values, str):
            raise KernelcastError(f"give '{name}' of {generator.name} a tuple of default values")
    _GENERATORS[generator.name] = generator


def calibration_kernels(tags: Iterable[str] | str = ()) -> list[KernelCase]:
    """The kernels of each generator that has every plain tag; `a,b` asks for either.

    `argument:v1,v2` replaces an argument's default values. A generator makes every combination.
    """
    texts = tags.split() if isinstance(tags, str) else tags
    parsed = [_Tag(number, text) for number, text in enumerate(texts, 1)]
    chosen = _selected([tag for tag in parsed if ":" not in tag.text])
    settings = [tag for tag in parsed if ":" in tag.text]
    for tag in settings:
        _check_argument(tag, chosen)
    wanted = [(each, values) for each in chosen for values in _combinations(each, settings)]
    if len(wanted) > _MOST_KERNELS:
        raise KernelcastError(f"the tags select over {_MOST_KERNELS:,} kernels; give fewer values")
    return [_case(generator, values) for generator, values in wanted]


@dataclass(frozen=True)
class _Tag:
    number: int
    text: str

    @property
    def argument(self) -> str:
        return self.text.partition(":")[0].strip()

    def words(self) -> list[tuple[int, str]]:
        """What follows the colon, or all of a plain tag: each word with its offset."""
        words, start = [], self.text.find(":") + 1
        for part in self.text[start:].split(","):
            words.append((start + len(part) - len(part.lstrip()), part.strip()))
            start += len(part) + 1
        return words

    def error(self, offset: int, cause: str) -> KernelcastError:
        return KernelcastError(f"tag {self.number} ({self.text!r}), column {offset + 1}: {cause}")

    def unknown(self, offset: int, kind: str, word: str, known: Iterable[str]) -> KernelcastError:
        names = sorted(set(known))
        near = difflib.get_close_matches(word.lower(), names, 1, 0.5)
        fix = f"did you mean '{near[0]}'?" if near else f"use one of {', '.join(names)}"
        return self.error(offset, f"there is no {kind} {word!r}; {fix}")


def _tags_of(generator: Generator) -> set[str]:
    return {generator.name, *generator.tags}


def _selected(tags: Sequence[_Tag]) -> list[Generator]:
    chosen = list(generators())
    known = {word for each in chosen for word in _tags_of(each)}
    for place, tag in enumerate(tags):
        for offset, word in tag.words():
            if word not in known:
                if any(word in each.arguments for each in generators()):
                    raise tag.error(offset, f"'{word}' is an argument; write {word}:VALUE")
                raise tag.unknown(offset, "tag", word, known)
        words = {word for _, word in tag.words()}
        if not (left := [each for each in chosen if words & _tags_of(each)]):
            earlier = [each.text for each in tags[:place]]
            raise KernelcastError(
                f"the tags select nothing: a generator needs every tag, and none with "
                f"{' and '.join(earlier)} ({_names(chosen)}) has {tag.text}; "
                f"for either, write one tag: {earlier[-1]},{tag.text}"
            )
        chosen = left
    return chosen


def _check_argument(tag: _Tag, chosen: Sequence[Generator]) -> None:
    if any(tag.argument in each.arguments for each in chosen):
        return
    if others := [each for each in generators() if tag.argument in each.arguments]:
        cause = f"'{tag.argument}' is an argument of {_names(others)}, not of {_names(chosen)}"
        raise tag.error(0, f"{cause}; leave it out")
    known = (name for each in generators() for name in each.arguments)
    raise tag.unknown(0, "argument", tag.argument, known)


def _combinations(generator: Generator, tags: Sequence[_Tag]) -> Iterator[dict[str, int | str]]:
    lists = []
    for name, defaults in generator.arguments.items():
        given = [
            _value(generator, tag, offset, word)
            for tag in tags
            if tag.argument == name
            for offset, word in tag.words()
        ]
        lists.append(list(dict.fromkeys(given or defaults)))
    for values in itertools.islice(itertools.product(*lists), _MOST_KERNELS + 1):
        yield dict(zip(generator.arguments, values, strict=True))


def _value(generator: Generator, tag: _Tag, offset: int, word: str) -> int | str:
    name = tag.argument
    defaults = generator.arguments[name]
    if isinstance(defaults[0], str):
        if word not in (known := generator.choices.get(name, tuple(map(str, defaults)))):
            raise tag.unknown(offset, name, word, known)
        return word
    least = generator.least.get(name, 1)
    if not re.fullmatch(r"-?[0-9]{1,9}", word) or int(word) < least:
        cause = f"{name} of {generator.name} is a whole number from {least} to 999999999"
        raise tag.error(offset, f"{cause}, not {word!r}")
    return int(word)


def _case(generator: Generator, values: Mapping[str, int | str]) -> KernelCase:
    kernel, sizes = generator.build(**values)
    settings = [f"{name}:{value}" for name, value in values.items()]
    name = " ".join((generator.name, *settings))
    return KernelCase(name, kernel, sizes, (generator.name, *generator.tags, *settings))


def _names(some: Iterable[Generator]) -> str:
    return ", ".join(each.name for each in some)
