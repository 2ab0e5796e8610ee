"""Interrupts, forks and exits. Each runs in a process of its own, in Python's development mode."""

import signal
import threading
import time

import pytest
from support import children, is_alive, run_python, start_python

# Everything here would wait for a minute or more if it were not stopped, so this limit measures no speed.
PATIENCE = 10

LEFTOVERS = """
        import gc, os, pathlib

        def is_exiting(task):  # The kernel lists a joined thread for a moment longer, with this flag.
            return int((task / "stat").read_text().rpartition(")")[2].split()[6]) & 4

        def leftovers():
            try:
                tasks = [task for task in pathlib.Path("/proc/self/task").iterdir() if not is_exiting(task)]
                processes = "".join((task / "children").read_text() for task in tasks)
            except (FileNotFoundError, ProcessLookupError):
                return leftovers()
            return len(tasks), processes, len(os.listdir("/proc/self/fd"))

        before = leftovers()
        samples = wds.dataset(sys.argv[1], shuffle=9).fields("cls").decode()
"""


@pytest.mark.parametrize("processes", [0, 2])
def test_leaving_a_loop_or_dropping_a_loader_leaves_nothing(shards, processes):
    code = """
        processes = int(sys.argv[2])
        loader = wds.Loader(samples.map(dict).batched(2), processes=processes)
        for batch in loader:
            assert leftovers() != before
            break
        assert leftovers() == before

        loader = wds.Loader(samples.map(dict).with_epoch(5), processes=processes)
        list(loader)
        assert leftovers() != before  # It reads ahead for the next epoch.
        del loader
        assert leftovers() == before

        class Trainer:
            def __init__(self):
                self.items = iter(wds.Loader(samples.select(self.wanted).repeat()))

            def wanted(self, sample):
                return True

        next(Trainer().items)
        while gc.collect() or leftovers() != before:  # A function that is running keeps its owner alive.
            pass
    """
    run_python(LEFTOVERS + code, shards, processes)


def test_a_loader_may_be_collected_on_one_of_its_own_threads(shards):
    code = """
        import threading, time
        dropped = threading.Event()

        def collect(sample):
            if sample["cls"] > 50:
                dropped.wait()
                gc.collect()
            return sample

        gc.disable()
        cycle = [iter(wds.Loader(wds.dataset(sys.argv[1]).decode().map(collect), threads=1, queue_bytes=1 << 30))]
        cycle.append(cycle)
        next(cycle[0])
        del cycle
        dropped.set()
        while leftovers() != before:
            time.sleep(0.01)
    """
    run_python(LEFTOVERS + code, shards)


@pytest.mark.parametrize(
    "ending",
    [
        "items = iter(wds.Loader(samples.map(dict).repeat())); next(items)",
        "items = iter(wds.Loader(samples.map(dict).repeat(), processes=1)); next(items)",
        "items = iter(wds.Loader(samples.stage(lambda items: items).repeat())); next(items)",
        "items = iter(wds.Loader(samples.map(busy))); next(items)",
        "items = iter(wds.Loader(samples.select(Busy))); next(items); is_busy.wait()",
        "items = iter(wds.Loader(samples.map(lambda sample: {'a': Busy(sample)}))); next(items); is_busy.wait()",
        "threading.Thread(target=drain, daemon=True).start(); time.sleep(0.2)",
    ],
)
def test_exiting_in_the_middle_of_an_epoch_is_silent(shards, ending):
    code = f"""
        import threading, time
        samples = wds.dataset(sys.argv[1]).decode()

        is_busy = threading.Event()

        def busy(sample):
            while sample["cls"] > 50:
                is_busy.set()
            return sample

        class Busy:  # The loader runs an object's code too, when it tests or measures the object.
            def __init__(self, sample):
                self.sample = sample

            def __bool__(self):
                return bool(busy(self.sample))

            @property
            def nbytes(self):
                return len(busy(self.sample))

        class SlowToEnd:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)  # The threads that wait for the interpreter are ended in this time.

        sys.slow_to_end = SlowToEnd()

        def drain():
            for _ in wds.Loader(samples.map(dict).repeat()):
                pass

        {ending}
    """
    run_python(code, shards)


@pytest.mark.parametrize(
    "items",
    [
        "wds.Loader(samples.map(dict), threads=1)",
        "wds.Loader(samples.map(dict), threads=1).epoch(3)",
        "(indexed[number] for number in range(100))",
    ],
)
def test_a_daemon_thread_ends_quietly_wherever_the_exit_finds_it(shards, items):
    code = f"""
        import atexit, itertools, threading
        samples = wds.dataset(sys.argv[1]).decode()
        indexed = wds.IndexedDataset(sys.argv[1], rename=str.lower)
        paused, exited = threading.Semaphore(0), threading.Event()

        def drain(pause_at):
            events = itertools.count()

            def pause(*event):
                if next(events) == pause_at:
                    paused.release()
                    exited.wait()

            items = iter({items})
            next(items)
            sys.setprofile(pause)  # Python calls it at each call and return.
            for _ in items:
                pass

        threads = [threading.Thread(target=drain, args=[number], daemon=True) for number in range(20)]
        for thread in threads:
            thread.start()
            paused.acquire()
        atexit._run_exitfuncs()
        exited.set()
        for thread in threads:
            thread.join()
    """
    run_python(code, shards)


@pytest.mark.parametrize("processes", [0, 1])
def test_a_handler_that_was_registered_before_the_import_can_still_read_and_write(shards, tmp_path, processes):
    code = """
        import multiprocessing.util, queue, threading

        def finish():
            for sample in iter(waiting.get, None):
                writer.write({"__key__": sample["__key__"], "cls": 0})
            writer.close()
            print(sum(1 for _ in wds.Loader(wds.dataset(sys.argv[2]).map(dict))))

        def feed():
            try:
                for sample in wds.Loader(wds.dataset(sys.argv[1]).map(dict), processes=int(sys.argv[3])):
                    waiting.put(sample)
            finally:
                waiting.put(None)

        writer, waiting = wds.ShardWriter(sys.argv[2] + "/copy-%d.tar"), queue.Queue(2)
        threading.Thread(target=feed, daemon=True).start()
        waiting.get()
    """
    register = "import atexit; atexit.register(lambda: finish())"
    assert run_python(code, shards, tmp_path, processes, before_import=register) == "100\n"


@pytest.mark.parametrize("processes", [0, 1])
def test_a_forked_child_can_use_an_idle_loader_and_is_refused_a_running_one(shards, processes):
    code = """
        import os, warnings
        loader = wds.Loader(wds.dataset(sys.argv[1]).map(lambda s: s["__key__"]), processes=int(sys.argv[2]))
        expected = list(loader)

        def in_child(check):
            if (child := os.fork()) == 0:
                check()
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0

        def runs():
            assert list(loader) == expected

        def is_refused():
            try:
                list(items)
            except wds.UsageError as error:
                assert "forked" in str(error)
            else:
                raise AssertionError

        in_child(runs)
        items = iter(loader)
        first = next(items)
        warnings.filterwarnings("ignore", ".*multi-threaded")  # This is Python's own remark.
        in_child(is_refused)
        assert [first, *items] == expected
    """
    run_python(code, shards, processes)


def test_a_function_may_look_at_its_own_loader_and_never_deadlocks(shards):
    code = """
        import time

        def curriculum(sample):
            if sample["cls"] == 3:
                raise LookupError
            if sample["cls"] > 3:  # These calls overlap with the failure, which waits for them.
                time.sleep(0.2)
                loader.state_dict()
            return loader.current_epoch

        loader = wds.Loader(wds.dataset(sys.argv[1]).decode().map(curriculum), threads=4)
        seen = []
        try:
            seen += loader.epoch(7)
        except LookupError:
            print(seen)
    """
    assert run_python(code, shards) == "[7, 7, 7]\n"


def test_many_short_calls_into_python_from_helper_threads_never_deadlock(shards):
    code = """
        samples = wds.IndexedDataset(sys.argv[1], rename=str.lower)
        print(sum(len(samples[number % 101]["cls"]) for number in range(10_100)))
    """
    assert run_python(code, shards) == "19300\n"


def test_a_wrong_keyword_gives_one_traceback():
    for call in "wds.Loader(wds.dataset('a'), batch_size=4)", "wds.ShardWriter('%d.tar', maxcount=1)":
        assert start_python(call).communicate()[1].count("Traceback") == 1


def interrupt(process):
    try:
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=PATIENCE)[1]
    finally:
        process.kill()
    assert process.returncode == -signal.SIGINT and errors.endswith("KeyboardInterrupt\n"), errors
    assert errors.count("Traceback") == 1, errors


@pytest.mark.parametrize(
    "call",
    [
        "list(wds.Loader(wds.dataset(url + '/a.tar')))",
        "len(wds.Loader(wds.dataset(url + '/a.index.json')))",
        "list(wds.Loader(wds.dataset(url + '/a-{0..99}.tar', split='even')))",
        "wds.IndexedDataset(url + '/a.index.json')",
        "wds.write_index(url + '/a.tar', sys.argv[2] + '/a.json')",
    ],
)
def test_ctrl_c_ends_a_stalled_download(serve, tmp_path, call):
    asked, released = threading.Event(), threading.Event()

    def stall(request):
        asked.set()
        released.wait()

    process = start_python(f"url = sys.argv[1]\n{call}", serve(tmp_path, stall), tmp_path)
    try:
        assert asked.wait(60)
        interrupt(process)
    finally:
        released.set()


def start_stalled_function(shards, processes):
    code = """
        import os, time

        def stall(sample):
            os.write(1, b"stalled\\n")
            time.sleep(1000)

        list(wds.Loader(wds.dataset(sys.argv[1]).map(stall), processes=int(sys.argv[2])))
    """
    process = start_python(code, shards, processes)
    assert process.stdout.readline() == "stalled\n"
    return process


@pytest.mark.parametrize("processes", [0, 2])
def test_ctrl_c_does_not_wait_for_a_slow_function(shards, processes):
    process = start_stalled_function(shards, processes)
    workers = children(process.pid)
    interrupt(process)
    assert len(workers) == processes and not any(map(is_alive, workers))


def test_the_processes_end_when_the_trainer_is_killed(shards):
    process = start_stalled_function(shards, 2)
    workers = children(process.pid)
    process.kill()
    assert process.communicate(timeout=PATIENCE)[1] == ""
    deadline = time.monotonic() + PATIENCE
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
    assert len(workers) == 2


def test_with_torch_the_processes_are_forks_that_hold_nothing_of_the_trainer(shards, tmp_path):
    code = """
        import os, pathlib, signal, torch

        def parents_command(sample):
            return pathlib.Path("/proc/self/cmdline").read_text(), torch.get_num_threads(), os.getpid()

        torch.ones(500, 500) @ torch.ones(500, 500)  # This starts torch's threads.
        signal.signal(signal.SIGTERM, lambda *arguments: print("the trainer's handler"))
        print("said once")
        upload = wds.TarWriter(f"pipe:cat > {sys.argv[2]}/a.tar")
        loader = wds.Loader(wds.dataset(sys.argv[1]).map(parents_command), processes=2)
        commands, threads, processes = map(set, zip(*loader))
        assert commands == {pathlib.Path("/proc/self/cmdline").read_text()} and threads == {1} and len(processes) == 2
        upload.close()  # It would wait for ever if a worker held the command's input open.
        os.kill(processes.pop(), signal.SIGTERM)
        try:
            list(loader)
        except wds.ProcessError as error:
            print("SIGTERM" in str(error))
        print(*{process for _, _, process in loader}, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    output, errors = start_python(code, shards, tmp_path).communicate(timeout=120)  # The workers hold its output open.
    said, noticed, workers = output.splitlines()
    assert (said, noticed, errors) == ("said once", "True", "") and len(workers.split()) == 2


def test_epochs_leave_no_memory_behind_with_many_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_ARENA_MAX", "256")  # This is glibc's default on 32 cores.
    code = """
        import pathlib, statistics

        def resident_megabytes():
            return int(pathlib.Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1000

        with wds.ShardWriter(sys.argv[1] + "/s-%d.tar", max_samples=500) as writer:
            for number in range(2000):
                writer.write({"__key__": str(number), "bin": bytes(20_000), "cls": 1})
        loader = wds.Loader(wds.dataset(sys.argv[1], shuffle=500).decode().batched(50), threads=32)
        before, kept = resident_megabytes(), []
        for epoch in range(20):
            assert sum(1 for batch in loader.epoch(epoch)) == 40
            kept.append(resident_megabytes() - before)
        assert statistics.median(kept) < 20, kept  # The shuffle buffers held 40 MB.
    """
    run_python(code, tmp_path)
