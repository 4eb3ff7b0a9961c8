"""Plays a trace to RTL under cocotb and Icarus Verilog: python bench.py engine.v vectors/engine.jsonl"""

import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner


async def serve(dut, memory):
    """It grants at once, and answers in the next cycle."""
    answer, dut.mem_gnt_i.value = None, 1
    while True:
        await FallingEdge(dut.clk_i)
        dut.mem_rvalid_i.value, dut.mem_rdata_i.value = int(answer is not None), answer or 0
        answer = None
        if dut.mem_req_o.value == 1:
            at, enabled = int(dut.mem_addr_o.value), int(dut.mem_be_o.value)
            if dut.mem_we_o.value == 1:
                word = int(dut.mem_wdata_o.value).to_bytes(4, "little")
                memory.update({at + n: word[n] for n in range(4) if enabled >> n & 1})
            answer = int.from_bytes(bytes(memory[at + n] for n in range(4)), "little")


async def access(dut, offset, value=None):
    dut.reg_req_i.value, dut.reg_addr_i.value = 1, offset
    dut.reg_we_i.value, dut.reg_wdata_i.value = int(value is not None), value or 0
    await FallingEdge(dut.clk_i)
    dut.reg_req_i.value = 0
    return int(dut.reg_rdata_o.value)


@cocotb.test()
async def play(dut):
    head, *events = map(json.loads, Path(os.environ["TRACE"]).read_text("utf-8").splitlines())
    memory, command = defaultdict(lambda: head["blank"]), None
    dut.reg_req_i.value = dut.rst_ni.value = 0
    cocotb.start_soon(Clock(dut.clk_i, 2).start())
    for _ in range(2):
        await FallingEdge(dut.clk_i)
    dut.rst_ni.value = 1
    cocotb.start_soon(serve(dut, memory))
    for event in events:
        content = dict(enumerate(bytes.fromhex(event.get("bytes", "")), event.get("address", 0)))
        match event["do"]:
            case "command":
                command = event
            case "set":
                memory.update(content)
            case "write":
                await access(dut, event["offset"], event["value"])
            case "poll":
                while await access(dut, event["offset"]) & event["mask"] != event["until"]:
                    pass
            case "expect":
                assert {at: memory[at] for at in content} == content, f"after {command}"


if __name__ == "__main__":
    source, trace = (Path(name).absolute() for name in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        runner = get_runner("icarus")
        runner.build(sources=[source], hdl_toplevel=source.stem, build_dir=folder)
        results = runner.test(Path(__file__).stem, source.stem, extra_env={"TRACE": str(trace)})
        sys.exit(get_results(results)[1])
