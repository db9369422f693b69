"""Makes a communicator of one rank, reduces with it, and then launches other work."""

import harness
import torch
from torch import distributed

ELEMENTS = 1 << 20


def main() -> None:
    """Reports the size of each reduction, and the trace that they are in."""
    if not distributed.is_available() or not distributed.is_nccl_available():
        harness.skip("one NCCL rank, as this PyTorch has no NCCL")
    device = torch.device(harness.DEVICE, 0)
    values = torch.ones(ELEMENTS, device=device)
    store = distributed.HashStore()  # type: ignore[attr-defined]
    # Given a device, PyTorch makes the communicator now, and not at the first collective.
    distributed.init_process_group(
        "nccl", store=store, rank=0, world_size=1, device_id=device
    )
    trace_id = harness.new_trace_id()
    with torch.cuda.nvtx.range(harness.range_name("reduce", trace_id)):
        for _ in range(harness.LAUNCHES):
            # With one rank a sum launches nothing, but an average launches a kernel.
            distributed.all_reduce(values, op=distributed.ReduceOp.AVG)
    for _ in range(harness.LAUNCHES):
        torch.sin(values)
    torch.cuda.synchronize()
    distributed.destroy_process_group()
    harness.report(trace=trace_id, bytes=ELEMENTS * values.element_size())


if __name__ == "__main__":
    main()
