"""A vLLM plug-in that gives each request its share of the GPU time of each step.

vLLM calls register in each of its processes. The API server lets trace headers through,
the scheduler names each step after its requests, and each worker opens a range of that
name around the step. All three hooks wrap private interfaces, so a failure in one turns
the plug-in off, and never reaches vLLM. docs/vllm.md is the manual.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
import weakref
from typing import Any

from otelgpu import _library
from otelgpu.vllm._headers import baggage_keys
from otelgpu.vllm._steps import StepNamer

# The scheduler's output is pickled whole, so this attribute of it reaches every rank.
_NAME_ATTRIBUTE = "otelgpu_range_name"

# Every process would find the same hook missing. The first says so, and sets this
# variable for the processes that it starts.
_WARNED_VARIABLE = "_OTELGPU_VLLM_WARNED"

_working = True


@functools.cache  # vLLM may call it more than once.
def register() -> None:
    """The entry point in the group vllm.general_plugins."""
    switch = os.environ.get("OTELGPU_VLLM", "")
    if not _library.loaded or switch.strip().lower() == "false":
        return
    try:
        scheduler = _find("Scheduler.schedule", "v1.core.sched.scheduler")
        workers = ("v1.worker.worker_base", "worker.worker_base")
        _find("WorkerBase.execute_model", *workers)
        wrapper = _find("WorkerWrapperBase.init_worker", *workers)
        _name_steps(scheduler)
        _open_ranges(wrapper)
    except Exception as error:  # noqa: BLE001
        _stand_aside(error)
        return
    try:
        _pass_headers()
    except Exception as error:  # noqa: BLE001
        # Steps are still worth naming, and a later vLLM may pass the headers by itself.
        _warn(error, "Requests may lack their trace context or baggage")


def _find(path: str, *modules: str) -> Any:
    """Returns the first object on a dotted path, from a module that has the whole path."""
    names = path.split(".")
    for module in modules:
        try:
            found = importlib.import_module("vllm." + module)
            functools.reduce(getattr, names, found)
        except (ImportError, AttributeError):
            continue
        return getattr(found, names[0])
    raise LookupError(f"{path} is missing from vllm.{modules[0]}")


def _warn(error: Exception, consequence: str) -> None:
    version = getattr(sys.modules.get("vllm"), "__version__", "of an unknown version")
    message = (
        f"otelgpu: the plug-in does not fit vLLM {version} "
        f"({type(error).__name__}: {error}). {consequence}; vLLM is not affected."
    )
    if os.environ.get(_WARNED_VARIABLE) != message:
        os.environ[_WARNED_VARIABLE] = message
        print(message, file=sys.stderr, flush=True)


def _stand_aside(error: Exception) -> None:
    global _working
    _working = False
    _warn(error, "GPU work is still traced, but is not given to requests")


def _pass_headers() -> None:
    engine = _find("AsyncLLM.is_tracing_enabled", "v1.engine.async_llm")

    # vLLM asks this only to decide whether to keep the headers. It starts no exporter.
    async def is_tracing_enabled(*_: Any, **__: Any) -> bool:
        return True

    engine.is_tracing_enabled = is_tracing_enabled
    if baggage_keys():
        _find("TRACE_HEADERS", "tracing.utils", "tracing").append("baggage")


def _name_steps(scheduler_class: Any) -> None:
    original = scheduler_class.schedule
    namers: weakref.WeakKeyDictionary[Any, StepNamer] = weakref.WeakKeyDictionary()

    def name_step(scheduler: Any, output: Any) -> str:
        if scheduler not in namers:
            model = scheduler.vllm_config.model_config.served_model_name
            namers[scheduler] = StepNamer(model, baggage_keys())
        return namers[scheduler].name(output, scheduler.requests)

    @functools.wraps(original)
    def schedule(scheduler: Any, *args: Any, **kwargs: Any) -> Any:
        output = original(scheduler, *args, **kwargs)
        try:
            # An empty name tells the workers that any failure has been reported here.
            setattr(output, _NAME_ATTRIBUTE, "")
            if _working:
                setattr(output, _NAME_ATTRIBUTE, name_step(scheduler, output))
        except Exception as error:  # noqa: BLE001
            if _working:
                _stand_aside(error)
        return output

    scheduler_class.schedule = schedule


class _Step(threading.local):
    """The step that a worker's thread is running."""

    range: _library.Range | None = None
    awaits_sampling = False

    def begin(
        self, wrapper: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.end()
        if not _working:
            return
        try:
            output = args[0] if args else kwargs["scheduler_output"]
            has_work = bool(output.num_scheduled_tokens)
            if has_work and not hasattr(output, _NAME_ATTRIBUTE):
                raise LookupError("a step did not come from Scheduler.schedule")
            if name := getattr(output, _NAME_ATTRIBUTE, ""):
                self.range = _library.Range(name, is_batch=True)
            self.awaits_sampling = has_work and hasattr(wrapper.worker, "sample_tokens")
            if output.finished_req_ids and not has_work:
                self.end()
                # The engine is idle, and may now be killed. The library would wait up
                # to 100 ms to hand over the last steps. A thread asks it to do so now,
                # since the next request must not wait for that.
                threading.Thread(
                    target=_library.flush, args=(1.0,), daemon=True
                ).start()
        except Exception as error:  # noqa: BLE001
            _stand_aside(error)

    def end(self) -> None:
        if self.range is not None:
            self.range.close()
            self.range = None


def _open_ranges(wrapper_class: Any) -> None:
    step = _Step()
    execute = _method(wrapper_class, "execute_model")
    sample = _method(wrapper_class, "sample_tokens")

    def execute_model(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        step.begin(wrapper, args, kwargs)
        goes_on = False
        try:
            result = execute(wrapper, *args, **kwargs)
            # None means that the step's second half follows, as a call of sample_tokens.
            goes_on = result is None and step.awaits_sampling
            return result
        finally:
            if not goes_on:
                step.end()

    def sample_tokens(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return sample(wrapper, *args, **kwargs)
        finally:
            step.end()

    wrapper_class.execute_model = execute_model
    wrapper_class.sample_tokens = sample_tokens


def _method(wrapper_class: Any, name: str) -> Any:
    """Returns a method of the wrapper, which leaves those that it lacks to its worker."""

    def delegate(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(wrapper.worker, name)(*args, **kwargs)

    return getattr(wrapper_class, name, delegate)
