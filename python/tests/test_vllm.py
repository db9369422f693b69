"""Checks the names that the plug-in pushes, and how it fails. python_test.go runs this."""

import asyncio
import contextlib
import io
import os
import re
import threading
import unittest
from types import SimpleNamespace
from typing import Any
from unittest import mock

import stand_in
from otelgpu import _library
from otelgpu import vllm as plugin
from stand_in import Request

A = "00-" + "a" * 32 + "-" + "1" * 16 + "-01"
B = "00-" + "b" * 32 + "-" + "2" * 16 + "-00"


class RecordingLibrary:
    def __init__(self, events: list[str]) -> None:
        self.events = events
        self.depth = 0
        self.flushed = threading.Event()

    def otelgpu_push(self, name: bytes) -> int:
        self.events.append(name.decode())
        self.depth += 1
        return self.depth - 1

    def otelgpu_pop(self) -> int:
        self.events.append("pop")
        self.depth -= 1
        return self.depth

    def otelgpu_flush(self, timeout_ms: int) -> int:
        self.flushed.set()
        return 0


class PluginTest(unittest.TestCase):
    def setUp(self) -> None:
        self.events: list[str] = []
        self.library = RecordingLibrary(self.events)
        self.enterContext(
            mock.patch.multiple(_library, _library=self.library, loaded=True)
        )
        self.enterContext(mock.patch.object(plugin, "_working", True))
        self.enterContext(mock.patch.dict(os.environ, clear=True))
        self.stderr = self.enterContext(contextlib.redirect_stderr(io.StringIO()))
        self.vllm = stand_in.install(self.events)
        self.scheduler = self.vllm.Scheduler()
        self.worker = self.vllm.WorkerWrapperBase()
        self.worker.init_worker()

    def register(self, **environment: str) -> None:
        os.environ.update(environment)
        plugin.register.cache_clear()
        plugin.register()
        plugin.register()

    def add(self, request_id: str, prompt: int, **headers: str) -> Request:
        request = self.scheduler.requests[request_id] = Request(prompt, headers or None)
        return request

    def step(self, sampled: bool = True, **tokens: int) -> list[str]:
        """Runs a step, and returns its members. With sampled, its tokens come back."""
        self.events.clear()
        output = stand_in.send(self.scheduler.schedule(tokens))
        if self.worker.execute_model(output) is None:
            self.assertEqual(self.worker.sample_tokens(None), "tokens")
        self.assertEqual(self.library.depth, 0)
        for request in map(self.scheduler.requests.get, tokens):
            if sampled and request.num_computed_tokens >= request.num_tokens:
                request.output.append(0)
        return sorted(re.findall(r" traceparent=(\S+)", self.events[0]))

    def assert_warned_once(self, cause: str) -> None:
        (line,) = self.stderr.getvalue().splitlines()
        self.assertIn("vLLM 9.8.7", line)
        self.assertIn(cause, line)

    def test_a_range_covers_both_halves_of_a_step(self) -> None:
        self.register()
        self.add("a", 3, traceparent=A)
        self.step(a=3)
        name, *rest = self.events
        self.assertRegex(
            name,
            r"^step label.model=org%2Fllama%203 batch.id=[0-9a-f]{16}\.1 "
            f"traceparent={A};weight=3;phase=prefill$",
        )
        self.assertEqual(rest, ["forward", "sample", "pop"])
        self.assertTrue(asyncio.run(self.vllm.AsyncLLM().is_tracing_enabled()))
        self.assertEqual(self.vllm.TRACE_HEADERS, ["traceparent", "tracestate"])
        self.assertEqual(self.stderr.getvalue(), "")

    def test_phases_through_chunks_and_a_preemption(self) -> None:
        self.register()
        request = self.add("a", 5, traceparent=A)

        def expect(*steps: tuple[str, int]) -> None:
            for phase, tokens in steps:
                weight = f";weight={tokens}" if tokens > 1 else ""
                self.assertEqual(self.step(a=tokens), [f"{A}{weight};phase={phase}"])

        expect(("prefill", 4), ("prefill", 1), ("decode", 1), ("decode", 1))
        request.num_computed_tokens = 0
        expect(("recompute", 5), ("recompute", 1), ("recompute", 2), ("decode", 1))
        expect(("decode", 4))  # with speculative tokens

    def test_steps_that_are_scheduled_before_their_input_is_sampled(self) -> None:
        self.register()
        self.add("a", 5, traceparent=A)
        self.assertEqual(self.step(False, a=5), [f"{A};weight=5;phase=prefill"])
        for _ in range(2):
            self.assertEqual(self.step(False, a=1), [f"{A};phase=decode"])

    def test_samples_of_one_request_are_one_member_until_the_last_ends(self) -> None:
        self.register()
        self.add("a0", 3, traceparent=A)
        self.add("a1", 3, traceparent=A)
        self.add("x", 2)
        self.add("y", 2)
        anonymous = ["none;weight=2;phase=prefill"] * 2
        self.assertEqual(
            self.step(a0=3, a1=3, x=2, y=2), [f"{A};weight=6;phase=prefill", *anonymous]
        )
        self.assertEqual(self.step(a0=1, a1=1), [f"{A};weight=2;phase=decode"])
        self.scheduler.finish("a0")
        self.scheduler.finish("x")
        self.assertEqual(self.step(a1=1), [f"{A};phase=decode"])
        self.assertFalse(self.library.flushed.is_set())
        self.scheduler.finish("a1")
        self.assertEqual(self.step(), [f"{A};done"])
        self.assertTrue(self.library.flushed.wait(60))

    def test_a_request_may_join_the_span_of_one_that_decodes(self) -> None:
        self.register()
        self.add("first", 3, traceparent=A)
        self.step(first=3)
        self.step(first=1)
        self.add("second", 3, traceparent=A)
        both = [f"{A};phase=decode", f"{A};weight=3;phase=prefill"]
        self.assertEqual(self.step(first=1, second=3), both)
        self.assertEqual(self.step(first=1, second=1), [f"{A};weight=2;phase=decode"])

    def test_an_id_that_is_used_again_is_another_request(self) -> None:
        self.register()
        self.add("a", 3, traceparent=A)
        self.add("aborted in the queue", 3, traceparent=B)
        self.step(a=3)
        self.scheduler.finish("a")
        self.scheduler.finish("aborted in the queue")
        self.add("a", 2, traceparent=B)
        self.assertEqual(self.step(a=2), [f"{A};done", f"{B};weight=2;phase=prefill"])

    def test_headers_are_only_text(self) -> None:
        self.register(OTELGPU_BAGGAGE_LABELS="tenant, model")
        self.assertIn("baggage", self.vllm.TRACE_HEADERS)
        more = f"x traceparent={B};weight=9"
        escaped = f"x%20traceparent%3D{B}%3Bweight%3D9"
        cases = [
            ({"traceparent": f"{A} traceparent={B}"}, "none"),
            ({"traceparent": A + ";weight=9"}, "none"),
            ({"traceparent": A + "-more"}, "none"),
            ({"traceparent": A.upper()}, "none"),
            ({"traceparent": A.replace("a", "0")}, "none"),
            ({"traceparent": "ff" + A[2:]}, "none"),
            ({"traceparent": "01" + A[2:] + "-" + more}, A),
            ({"traceparent": A[:-2] + "ff"}, A[:-2] + "03"),
            ({"traceparent": A, "tracestate": more}, f"{A};tracestate={escaped}"),
            ({"traceparent": A, "tracestate": "k=" + "v" * 511}, A),
            ({"tracestate": "k=v"}, "none"),
            (
                {"baggage": "user=1, tenant = acme;p=q,model=x"},
                "none;label.tenant=acme",
            ),
            ({"baggage": f"tenant={escaped}"}, f"none;label.tenant={escaped}"),
            ({"baggage": "tenant=%ff%00\n1"}, "none;label.tenant=%EF%BF%BD%00%0A1"),
            ({"baggage": "tenant=" + "x" * 999}, "none;label.tenant=" + "x" * 128),
        ]
        for i, (headers, want) in enumerate(cases):
            with self.subTest(headers):
                self.add(f"r{i}", 2, **headers)
                members = self.step(True, **{f"r{i}": 2})
                context, *parameters = want.split(";")
                word = ";".join([context, "weight=2", "phase=prefill", *parameters])
                self.assertEqual(members, [word])

    def test_the_adapter_is_a_label(self) -> None:
        self.register()
        self.add("a", 2, traceparent=A).lora_request = SimpleNamespace(
            lora_name="sql v2"
        )
        self.assertEqual(
            self.step(a=2), [f"{A};weight=2;phase=prefill;label.lora=sql%20v2"]
        )

    def test_a_step_with_no_second_half_ends_at_the_next(self) -> None:
        self.register()
        self.add("a", 9, traceparent=A)
        self.worker.execute_model(scheduler_output=self.scheduler.schedule({"a": 2}))
        self.step(a=2)
        self.assertEqual(self.events[0], "pop")

    def test_an_error_of_vllm_passes_through_and_ends_the_range(self) -> None:
        self.register()
        self.add("a", 2, traceparent=A)
        self.worker.worker.execute_model = mock.Mock(side_effect=MemoryError)
        with self.assertRaises(MemoryError):
            self.step(a=2)
        self.assertEqual((self.library.depth, self.stderr.getvalue()), (0, ""))

    def assert_steps_run_unnamed(self) -> None:
        self.add("unnamed", 9, traceparent=A)
        for _ in range(2):
            self.step(unnamed=2)
            self.assertEqual(self.events, ["forward", "sample"])

    def test_it_can_be_switched_off(self) -> None:
        self.register(OTELGPU_VLLM="false")
        self.assert_steps_run_unnamed()
        self.assertFalse(asyncio.run(self.vllm.AsyncLLM().is_tracing_enabled()))

    def test_a_missing_hook(self) -> None:
        del self.vllm.WorkerWrapperBase.init_worker
        self.register()
        self.register()  # as in the next process
        self.assert_steps_run_unnamed()
        self.assert_warned_once("WorkerWrapperBase.init_worker is missing")

    def test_a_missing_gate_for_headers_leaves_the_steps_named(self) -> None:
        del self.vllm.AsyncLLM.is_tracing_enabled
        self.register()
        self.add("a", 2)
        self.assertEqual(self.step(a=2), ["none;weight=2;phase=prefill"])
        self.assert_warned_once("AsyncLLM.is_tracing_enabled is missing")

    def test_a_hook_that_throws(self) -> None:
        self.register()
        del self.scheduler.vllm_config
        self.assert_steps_run_unnamed()
        self.assert_warned_once("vllm_config")

    def test_a_scheduler_that_is_not_wrapped(self) -> None:
        schedule: Any = self.scheduler.schedule
        self.register()
        self.scheduler.schedule = schedule
        self.assert_steps_run_unnamed()
        self.assert_warned_once("did not come from Scheduler.schedule")
