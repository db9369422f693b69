"""The worker behind the gateway. It has the GPU, and a thread for each request.

It prints the address that it listens on, and serves until its standard input ends.
"""

import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import nvtx  # type: ignore[import-untyped]
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from model import Model
from otelgpu_context import gpu_scope

MAX_TOKENS = 65536

tracer = trace.get_tracer("python-worker")
model = Model()


def forward(tokens: int) -> None:
    # This line is all that otelgpu asks of a program.
    with gpu_scope("forward"):
        with nvtx.annotate("attention"):
            model.launch("attention_kernel", blocks=tokens)
        with nvtx.annotate("mlp"):
            model.launch("mlp_kernel", blocks=tokens)
        model.synchronize()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        text = parse_qs(urlsplit(self.path).query).get("tokens", ["1"])[0]
        tokens = int(text) if text.isdecimal() and len(text) < 10 else 0
        if not 1 <= tokens <= MAX_TOKENS:
            self.send_error(HTTPStatus.BAD_REQUEST, f"tokens must be 1 to {MAX_TOKENS}")
            return
        caller = propagate.extract({k.lower(): v for k, v in self.headers.items()})
        with tracer.start_as_current_span(
            "generate", caller, trace.SpanKind.SERVER, {"tokens": tokens}
        ):
            forward(tokens)
        self.send_response_only(HTTPStatus.NO_CONTENT)
        self.end_headers()


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def main() -> None:
    provider = TracerProvider()  # It sends its last spans at exit.
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(f"127.0.0.1:{server.server_port}", flush=True)
        try:
            sys.stdin.read()
        except KeyboardInterrupt:
            pass
        server.shutdown()


if __name__ == "__main__":
    main()
