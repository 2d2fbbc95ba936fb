"""How many of mutmut's mutants of the runtime die, with `explore`'s cases and the built-in invariants as the only test.

The cases are generated once on the unchanged runtime, which also shows whose statements each runs. They are then played
with many mutants in place at once. When one fails, the group is divided until each mutant that fails it alone is known.
So a kill is always one mutant's own; mutants that hide each other can only lower the score. Each survivor is played
alone too, on the first cases that reach it.

Survivors are looked up in mutation-survivors.tsv, which is model-labelled. One counts as a miss unless it is there as
`equivalent`, or as `undocumented` if what it changes is no promise of the manual's.
"""

import argparse
import ast
import asyncio
import builtins
import contextlib
import csv
import functools
import gc
import hashlib
import importlib
import inspect
import multiprocessing
import os
import signal
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from unittest import mock

import mutmut.configuration
from mutmut.mutation.file_mutation import create_mutations

from actant.durations import to_seconds
from actant_testing import explore
from actant_testing.engines import Engines
from actant_testing.scenarios.subject import GeneratedSubject
from actant_testing.search import exploring

LABELS = Path(__file__).with_name("mutation-survivors.tsv")
FOLDERS = ("actant/workflows", "actant/runtime")
# SQL, and what only the commands use.
LEFT_OUT = ("stores/sql/", "temporal/dev_server.py", "temporal/connecting.py")
HARMLESS = ("equivalent", "undocumented")
FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
STALLED_SECONDS = 300
ALONE_CASES = 60
# While a group is divided, a case that waits for ever is given up on sooner. A kill gets the search's own patience.
HASTE = {"patience": "3s"}
# The cases that have held with no mutant in a process of their own.
_HELD = set()


@functools.cache
def source_of(file):
    return file.read_text()


def functions_in(tree):
    """By qualified name. Of several definitions, as of overloads, the last."""
    found = {node.name: node for node in tree.body if isinstance(node, FUNCTIONS)}
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        found |= {f"{owner.name}.{node.name}": node for node in owner.body if isinstance(node, FUNCTIONS)}
    return found


@dataclass(eq=False)
class Mutant:
    file: Path
    function: str
    line: int
    start: int
    end: int
    text: str
    """What takes the place of the file's characters from `start` to `end`."""
    change: str
    cases: set[int] = field(default_factory=set)
    """Those that run its statement."""
    killer: str | None = None

    @property
    def key(self):
        return str(self.file), self.function, self.change

    def collides_with(self, other):
        return self.file == other.file and self.start <= other.end + 2 and other.start <= self.end + 2


def sample(size, seed):
    """Each mutant's lot depends only on the seed and on itself, so an edit to the runtime leaves most of a sample."""
    settings = mock.Mock(should_mutate_type=lambda _: True, do_not_mutate_patterns=[])
    found, alike = {}, Counter()
    with mock.patch.object(mutmut.configuration, "_config", settings):
        for file in sorted(file for folder in FOLDERS for file in Path(folder).rglob("*.py")):
            if not any(part in str(file) for part in LEFT_OUT):
                module, mutations, *_ = create_mutations(str(file), source_of(file))
                for each in (m for m in mutations if hasattr(m.contained_by_top_level_function, "params")):
                    codes = map(module.code_for_node, (each.original_node, each.mutated_node))
                    name = (seed, str(file), each.contained_by_top_level_function.name.value, *codes)
                    alike[name] += 1
                    found[hashlib.sha256(repr((name, alike[name])).encode()).digest()] = file, module, each
    print(f"{size} of {len(found):,} mutants, drawn with seed {seed}", flush=True)
    return [_as_edit(*found[lot]) for lot in sorted(found)[:size]]


def _as_edit(file, module, mutation):
    old, new = source_of(file), module.deep_replace(mutation.original_node, mutation.mutated_node).code
    start = len(os.path.commonprefix([old, new]))  # noqa: RUF071
    kept = len(os.path.commonprefix([old[start:][::-1], new[start:][::-1]]))  # noqa: RUF071
    end, text, line = len(old) - kept, new[start : len(new) - kept], mutation.source_span.start_line
    functions = functions_in(ast.parse(old)).items()
    name = next(name for name, node in functions if node.lineno <= line <= node.end_lineno)
    change = f"{old[start - 45 : start]}«{old[start:end][:90]} => {text[:90]}»{old[end : end + 15]}"
    return Mutant(file, name, line, start, end, text, " ".join(change.split()))


def by_file(mutants):
    groups = defaultdict(list)
    for mutant in mutants:
        groups[mutant.file].append(mutant)
    return groups.items()


def install(file, tree, names):
    """Give these functions of a loaded module the code and the defaults that they have in `tree`."""
    module = importlib.import_module(".".join(file.with_suffix("").parts).removesuffix(".__init__"))
    codes, definitions = [compile(tree, module.__file__, "exec")], functions_in(tree)
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]

    def value(node):
        return eval(ast.unparse(node), vars(module))

    for name in names:
        function = inspect.unwrap(functools.reduce(inspect.getattr_static, name.split("."), module))
        function = getattr(function, "fget", function)
        function.__code__ = [code for code in codes if code.co_qualname == name][-1]
        arguments = definitions[name].args
        function.__defaults__ = tuple(map(value, arguments.defaults)) or None
        named = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        function.__kwdefaults__ = {each.arg: value(default) for each, default in named if default} or None


def apply(mutants):
    for file, ours in by_file(mutants):
        source = source_of(file)
        for mutant in sorted(ours, key=lambda each: -each.start):
            source = source[: mutant.start] + mutant.text + source[mutant.end :]
        install(file, ast.parse(source), {each.function for each in ours})


@contextlib.contextmanager
def watching(mutants, reached):
    """Add a mutant's index to `reached` whenever its statement runs. A default belongs to the whole function."""
    for file, ours in by_file(mutants):
        tree = ast.parse(source_of(file))
        for mutant in ours:
            function = functions_in(tree)[mutant.function]
            block, place = function.body, 0
            for node in ast.walk(function):
                for each in (getattr(node, name, None) for name in ("body", "orelse", "finalbody")):
                    for index, statement in enumerate(each if isinstance(each, list) else ()):
                        if statement.lineno <= mutant.line <= statement.end_lineno:
                            block, place = each, index
            block.insert(place, ast.parse(f"_reach({mutants.index(mutant)})").body[0])
        install(file, tree, {each.function for each in ours})
    with mock.patch.object(builtins, "_reach", reached.add, create=True):
        yield
    for file, ours in by_file(mutants):
        install(file, ast.parse(source_of(file)), {each.function for each in ours})


async def generate(count, mutants):
    """The cases of `explore`, each with the processor time that it took. It raises if one fails."""
    cases, reached, play = [], set(), exploring.play_trial

    async def noted(subject, trial, engine, engines):
        began = time.process_time()
        played = await play(subject, trial, engine, engines)
        while reached:
            mutants[reached.pop()].cases.add(len(cases))
        cases.append((trial, time.process_time() - began))
        return played

    with mock.patch.object(exploring, "play_trial", noted), watching(mutants, reached):
        await explore(cases=count, jobs=1)
    gc.freeze()  # or each child's collector would copy all of this process's memory
    return cases


async def _play(mutants, cases, changes, pipe):
    apply(mutants)
    blank = GeneratedSubject.blank()
    async with Engines() as engines:
        for trial, seconds in cases:
            signal.setitimer(signal.ITIMER_PROF, 2 + 20 * seconds)
            played = await blank.varied(trial.data | changes).play(trial.case, "sim", engines)
            pipe.send(played.violations[0].invariant if played.violations else None)


def _in_a_child(mutants, cases, changes, pipe):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        asyncio.run(_play(mutants, cases, changes, pipe))
    except Exception as error:
        pipe.send(f"an error in the search ({type(error).__name__})")


def first_failure(mutants, cases, changes=HASTE):
    """The index of the first case that fails with all these mutants in place, and why it does."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=_in_a_child, args=(mutants, cases, changes, theirs)
    )
    child.start()
    theirs.close()
    try:
        for index in range(len(cases)):
            try:
                why = ours.recv() if ours.poll(STALLED_SECONDS) else "a hang"
            except EOFError:
                why = "a hang"
            if why:
                return index, why
        return None
    finally:
        child.kill()
        child.join()
        ours.close()


def dies(mutant, case, number):
    began, failure = time.monotonic(), first_failure([mutant], [case])
    if failure and time.monotonic() - began >= to_seconds(HASTE["patience"]):
        failure = first_failure([mutant], [case], {})
    if failure and number not in _HELD:
        if alarm := first_failure([], [case], {}):
            raise RuntimeError(f"case {number + 1} fails with no mutant too: {alarm[1]}")
        _HELD.add(number)
    if failure:
        mutant.killer = f"{failure[1]} in case {number + 1}"
        print("killed", *mutant.key, mutant.killer, sep="\t", flush=True)
    return bool(failure)


def blame(group, case, number):
    """Whether any of a group that fails a case fails it alone. Those that have run least are the likeliest."""
    if sum(dies(each, case, number) for each in group if min(each.cases) == number):
        return True
    # A search keeps the workflow's answers, so a case may depend on statements that it does not run itself.
    suspects = sorted(group, key=lambda each: (number not in each.cases, len(each.cases)))
    while len(suspects) > 1:
        likely = suspects[: (len(suspects) + 2) // 3]
        suspects = likely if first_failure(likely, [case]) else suspects[len(likely) :]
    return dies(suspects[0], case, number)


def hunt(group, cases):
    start = 0
    while numbers := sorted({number for each in group for number in each.cases if number >= start}):
        if (failure := first_failure(group, [cases[number] for number in numbers])) is None:
            return
        start = numbers[failure[0]]
        if not blame(group, cases[start], start):
            start += 1
        group = [each for each in group if not each.killer]


def hunt_alone(mutant, cases):
    """In a group, another mutant may have hidden it."""
    numbers = sorted(mutant.cases)[:ALONE_CASES]
    if failure := first_failure([mutant], [cases[number] for number in numbers]):
        dies(mutant, cases[numbers[failure[0]]], numbers[failure[0]])


def groups_of(mutants):
    groups = []
    for mutant in mutants:
        group = next((each for each in groups if not any(map(mutant.collides_with, each))), None)
        if group is None:
            groups.append(group := [])
        group.append(mutant)
    return groups


def report(mutants):
    with LABELS.open() as file:
        rows = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        labels = {tuple(row[1:4]): row[0] for row in rows}
    counts = Counter(killed=sum(bool(each.killer) for each in mutants))
    for mutant in sorted((each for each in mutants if not each.killer), key=lambda m: (m.file, m.line)):
        counts[label := labels.get(mutant.key, "unlabelled")] += 1
        print(label, *mutant.key, f"line {mutant.line}, run by {len(mutant.cases)} cases", sep="\t")
    killed, matter = counts["killed"], counts.total() - sum(counts[each] for each in HARMLESS)
    print(dict(counts))
    print(f"killed {killed} of the {matter} that change documented behaviour: {killed / matter:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=4)
    parser.add_argument("--mutants", type=int, default=200)
    parser.add_argument(
        "--cases", type=int, default=exploring.CASES_FROM_NOTHING, help="how many explore generates"
    )
    options = parser.parse_args()
    began, mutants = time.monotonic(), sample(options.mutants, options.seed)
    cases = asyncio.run(generate(options.cases, mutants))
    print(f"{len(cases):,} cases held on the unchanged runtime", flush=True)
    for group in groups_of([each for each in mutants if each.cases]):
        hunt(group, cases)
    for mutant in (each for each in mutants if each.cases and not each.killer):
        hunt_alone(mutant, cases)
    report(mutants)
    print(f"{time.monotonic() - began:.0f} s, {sum(os.times()[:4]):.0f} s of processor time")


if __name__ == "__main__":
    main()
