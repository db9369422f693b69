"""A stand-in for vLLM's classes in their newer shape, which conda-forge does not have.

It differs from 0.10.2, which e2e/backends runs, in where the wrapper lives, in the
argument of schedule, and in the step's second half, sample_tokens.
"""

import pickle
import sys
from dataclasses import dataclass, field
from types import ModuleType, SimpleNamespace
from typing import Any


@dataclass
class Request:
    num_prompt_tokens: int
    trace_headers: dict[str, str] | None = None
    lora_request: Any = None
    num_computed_tokens: int = 0
    output: list[int] = field(default_factory=list)
    prompt: str = "a secret"

    @property
    def num_tokens(self) -> int:
        return self.num_prompt_tokens + len(self.output)


@dataclass
class SchedulerOutput:
    num_scheduled_tokens: dict[str, int]
    finished_req_ids: set[str]


def install(events: list[str]) -> SimpleNamespace:
    """Puts new classes in sys.modules, and returns them. The worker logs to events."""

    class Scheduler:
        def __init__(self) -> None:
            model = SimpleNamespace(served_model_name="org/llama 3")
            self.vllm_config = SimpleNamespace(model_config=model)
            self.requests: dict[str, Request] = {}
            self.finished: set[str] = set()

        def finish(self, request_id: str) -> None:
            del self.requests[request_id]
            self.finished.add(request_id)

        def schedule(self, tokens: dict[str, int]) -> SchedulerOutput:
            for request_id, count in tokens.items():
                self.requests[request_id].num_computed_tokens += count
            finished, self.finished = self.finished, set()
            return SchedulerOutput(tokens, finished)

    class WorkerBase:
        def execute_model(self, scheduler_output: SchedulerOutput) -> str | None:
            events.append("forward")
            return None if scheduler_output.num_scheduled_tokens else "empty"

        def sample_tokens(self, grammar_output: object) -> str:
            events.append("sample")
            return "tokens"

    class WorkerWrapperBase:
        def init_worker(self) -> None:
            self.worker = WorkerBase()

        def __getattr__(self, name: str) -> Any:
            return getattr(self.worker, name)

        def execute_model(self, scheduler_output: SchedulerOutput) -> str | None:
            return self.worker.execute_model(scheduler_output)

    class AsyncLLM:
        async def is_tracing_enabled(self) -> bool:
            return False

    modules: dict[str, dict[str, Any]] = {
        "vllm": {"__version__": "9.8.7"},
        "vllm.tracing.utils": {"TRACE_HEADERS": ["traceparent", "tracestate"]},
        "vllm.v1.core.sched.scheduler": {"Scheduler": Scheduler},
        "vllm.v1.engine.async_llm": {"AsyncLLM": AsyncLLM},
        "vllm.v1.worker.worker_base": {
            "WorkerBase": WorkerBase,
            "WorkerWrapperBase": WorkerWrapperBase,
        },
    }
    everything = SimpleNamespace()
    for name, contents in modules.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(contents)
        vars(everything).update(contents)
    return everything


def send(output: SchedulerOutput) -> Any:
    """Returns what a worker in another process receives."""
    return pickle.loads(pickle.dumps(output))
