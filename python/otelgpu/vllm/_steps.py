"""Names each of a scheduler's steps after the requests in it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from otelgpu import _names
from otelgpu.vllm import _headers


class _Member:
    """A caller's span with its labels, or a request that has no span.

    The n samples of one completion are n requests to the scheduler, but one member.
    """

    __slots__ = ("context", "key", "parameters", "request_ids")

    def __init__(self, context: str, parameters: str) -> None:
        self.context = context
        self.parameters = parameters
        self.key = context + parameters
        self.request_ids: set[str] = set()

    def word(self, phase: str, tokens: int) -> str:
        # The agent parses what follows the weight only once, since that seldom changes.
        weight = f";weight={tokens}" if tokens > 1 else ""
        return f"{self.context}{weight};phase={phase}{self.parameters}"


def _phase(request: Any, tokens: int) -> str:
    # The scheduler has already counted this step's tokens as computed.
    computed = request.num_computed_tokens - tokens
    if computed >= request.num_prompt_tokens and computed >= request.num_tokens - 1:
        return "decode"
    # Only a request that was preempted goes over old tokens when it already has output.
    return "recompute" if request.num_tokens > request.num_prompt_tokens else "prefill"


class StepNamer:
    """Follows one scheduler's requests from step to step."""

    def __init__(self, model: str, baggage_keys: frozenset[str]) -> None:
        # A step's id decides its trace id, so no two engines may ever share one.
        engine = os.urandom(8).hex()
        self._prefix = f"step {_names.label('model', model)} batch.id={engine}"
        self._steps = 0
        self._baggage_keys = baggage_keys - {"model", "lora"}
        self._by_request: dict[str, _Member] = {}
        self._by_key: dict[str, _Member] = {}  # only those that have a span
        # Nearly every request of a step decodes one token, as it did in the step before,
        # and is a member by itself. Its whole word is kept, so that it costs one lookup.
        self._decoding_words: dict[str, str] = {}

    def name(self, output: Any, requests: Mapping[str, Any]) -> str:
        """Returns the name for a SchedulerOutput, or "" if there is nothing to say."""
        # A new request may have the id, or the span, of one that has just finished. One
        # that never ran is not known here.
        finished = [
            self._leave(request_id)
            for request_id in output.finished_req_ids
            if request_id in self._by_request
        ]
        words = self._scheduled_words(output.num_scheduled_tokens, requests)
        for member in finished:
            if not member.request_ids and member.key in self._by_key:
                del self._by_key[member.key]
                words.append(member.key + ";done")
        if not words:
            return ""
        self._steps += 1
        return " ".join([f"{self._prefix}.{self._steps}", *words])

    def _scheduled_words(
        self, scheduled: Mapping[str, int], requests: Mapping[str, Any]
    ) -> list[str]:
        words = []
        weights: dict[tuple[_Member, str], int] = {}
        decoding_words = self._decoding_words
        for request_id, tokens in scheduled.items():
            if tokens == 1 and (word := decoding_words.get(request_id)):
                words.append(word)
                continue
            request = requests[request_id]
            member = self._by_request.get(request_id) or self._join(request_id, request)
            phase = _phase(request, tokens)
            weights[member, phase] = weights.get((member, phase), 0) + tokens
            if phase != "decode":
                decoding_words.pop(request_id, None)
            elif tokens == 1 and len(member.request_ids) == 1:
                decoding_words[request_id] = member.word(phase, tokens)
        for (member, phase), weight in weights.items():
            words.append(member.word(phase, weight))
        return words

    def _join(self, request_id: str, request: Any) -> _Member:
        headers = request.trace_headers or {}
        labels = _headers.baggage(headers, self._baggage_keys)
        if request.lora_request is not None:
            labels["lora"] = request.lora_request.lora_name
        context = _headers.context_word(headers)
        parameters = _headers.tracestate(headers) if context != _names.NOBODY else ""
        for key in sorted(labels):
            parameters += ";" + _names.label(key, labels[key])
        member = _Member(context, parameters)
        if context != _names.NOBODY:
            member = self._by_key.setdefault(member.key, member)
        if len(member.request_ids) == 1:
            (sibling,) = member.request_ids
            self._decoding_words.pop(sibling, None)
        member.request_ids.add(request_id)
        self._by_request[request_id] = member
        return member

    def _leave(self, request_id: str) -> _Member:
        self._decoding_words.pop(request_id, None)
        member = self._by_request.pop(request_id)
        member.request_ids.remove(request_id)
        return member
