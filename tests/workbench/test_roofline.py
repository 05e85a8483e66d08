from dataclasses import replace

import pytest
from support import REAL_DEVICES

from smgp.hal.device import DeviceInfo
from smgp.hal.formats import Format
from smgp.workbench import bench, clocks, peaks
from smgp.workbench.advice import advise
from smgp.workbench.peaks import Peaks
from smgp.workbench.roofline import Roofline, Shape, Timing

GPU = DeviceInfo("gpu", "", "gpu", Format.FLOAT32, (), 0)
CPU = replace(GPU, kind="cpu")
PEAKS = Peaks(gflops=800, arithmetic_gflops=1000, gbps=90, streaming_gbps=100)
PLAIN = Shape((4096,), (256,), False)
# In one millisecond: half of the memory's rate.
STREAM = Timing(GPU, "f", Format.FLOAT32, {}, [1.0], 5e6, 50e6, False, 10**7, 0.001, PLAIN)
DENSE = replace(STREAM, flops=2e8, bytes=1e6)


@pytest.mark.parametrize(
    ("timing", "regime", "efficiency", "ceiling"),
    [
        (STREAM, "memory_bound", 50, 10),
        (DENSE, "compute_bound", 20, 1000),
        (replace(STREAM, flops=0), "memory_bound", 50, 0),
        (replace(STREAM, times_ms=[0.25], fits_in_cache=True), "memory_bound", 200, 10),
        (replace(STREAM, times_ms=[0.25]), "memory_bound", None, 10),
        (replace(DENSE, times_ms=[0.1], fits_in_cache=True), "compute_bound", None, 1000),
    ],
)
def test_the_place_on_the_roofline(timing, regime, efficiency, ceiling):
    facts = Roofline.facts(Roofline(timing, PEAKS))
    assert (facts["regime"], facts["efficiency_percent"], facts["ceiling_gflops"]) == (regime, efficiency, ceiling)


@pytest.mark.parametrize(
    ("timing", "phrases"),
    [
        (STREAM, ["float4"]),
        (replace(STREAM, device=CPU), ["float16"]),
        (replace(STREAM, times_ms=[0.55]), ["only fewer bytes"]),
        (replace(STREAM, times_ms=[0.4]), ["no efficiency is given"]),
        (replace(STREAM, operator="spmm"), ["order the matrix"]),
        (replace(STREAM, shape=None), ["smgp init f"]),
        (replace(STREAM, fits_in_cache=True), ["fit in the 10 MB cache", "float4"]),
        (replace(STREAM, fits_in_cache=True, launch_ms=0.5), ["an empty kernel 500.0", "cache", "says little"]),
        (replace(STREAM, times_ms=[1, 1, 9]), ["p90 is 7.4 times", "float4"]),
        (replace(STREAM, shape=Shape((2,), (10, 10), False)), ["leaves 28 lanes", "200 threads", "float4"]),
        (DENSE, ["Stage tiles"]),
        (replace(DENSE, shape=PLAIN._replace(uses_shared_memory=True)), ["registers"]),
        (replace(DENSE, device=CPU), ["vector types"]),
        (replace(DENSE, times_ms=[0.3]), ["little is left"]),
    ],
)
def test_advice_follows_from_the_figures(timing, phrases):
    for line, phrase in zip(advise(Roofline(timing, PEAKS)), phrases, strict=True):
        assert phrase in line


def test_peaks_from_a_busy_spell_are_measured_again(monkeypatch):
    found = iter([PEAKS._replace(streaming_gbps=40), PEAKS._replace(streaming_gbps=80, gflops=1)])
    monkeypatch.setattr(peaks, "measure", lambda *_: next(found))
    assert bench.on_roofline(STREAM, None, lambda _: None).peaks == PEAKS._replace(streaming_gbps=80)


def test_only_the_built_in_matmul_can_raise_the_peak_that_it_defines(monkeypatch):
    monkeypatch.setattr(peaks, "measure", lambda *_: PEAKS)
    quick = replace(DENSE, operator="matmul", times_ms=[0.1, 0.125, 0.125])
    assert bench.on_roofline(quick, None, lambda _: None).is_impossible
    assert bench.on_roofline(replace(quick, shape=None), None, lambda _: None).share == pytest.approx(0.8)


def test_only_data_beyond_the_cache_start_cold(project, run, monkeypatch):
    sweeps, start = [], clocks.EventClock.__init__

    def with_cache(size):
        monkeypatch.setattr(clocks.EventClock, "__init__", lambda c, d: start(c, d) or setattr(c, "cache_bytes", size))
        return run(folder, runs=3).fits_in_cache, len(sweeps)

    monkeypatch.setattr(clocks.EventClock, "_sweep_cache", lambda clock: sweeps.append(clock))
    folder = project("vector_add", ("launch.toml", "flops =", "bytes = 1e12\nflops ="))
    assert [with_cache(size) for size in (12_000, 11_999, 0)] == [(True, 0), (False, 3), (False, 6)]


@pytest.mark.skipif("opencl" not in REAL_DEVICES, reason="SMGP_TEST_DEVICES leaves out opencl")
def test_the_cache_that_opencl_reports_for_a_gpu_is_not_believed(open_hal, monkeypatch):
    monkeypatch.setattr("smgp.hal.gpu.runtimes.opencl._is_cpu", lambda _: False)
    assert open_hal("opencl").back_end.runtime.cache_bytes == 0


def test_a_gpus_peaks_are_those_of_plain_work_under_the_ceilings(open_hal, gpu, monkeypatch):
    device = open_hal(gpu).back_end
    monkeypatch.setattr(device.runtime, "on_cpu", False)
    monkeypatch.setattr(peaks, "stream_bytes", lambda _: 10**6)
    monkeypatch.setattr(peaks, "_arithmetic_probes", lambda *_: [(lambda: None, 9e6)])
    monkeypatch.setattr(peaks, "_matmul_rate", lambda *_: 7)
    clock = clocks.clock_for(device)
    monkeypatch.setattr(clock, "time", lambda _: 1.0)
    assert peaks.measure(clock, Format.FLOAT32) == Peaks(gflops=7, arithmetic_gflops=9, gbps=2, streaming_gbps=3)


def test_the_peak_in_fixed_point_on_the_paths_of_a_gpu(open_hal, gpu, monkeypatch):
    monkeypatch.setattr(peaks, "_FIRST_SIDE", 32)
    monkeypatch.setattr(peaks, "_LAST_SIDE", 64)
    device = open_hal(gpu).back_end
    assert peaks._matmul_rate(clocks.clock_for(device), Format.Q8_24) > 0
    assert not device._buffer_words


def test_a_cpus_bandwidth_is_also_measured_between_cold_runs(open_hal, gpu, monkeypatch):
    device = open_hal(gpu).back_end
    clock = clocks.clock_for(device)
    clock.time(lambda: None, cold=True)
    assert (clock.swept_gbps > 0) == device.runtime.on_cpu
    monkeypatch.setattr(peaks, "_best_rate", lambda *_: 1e-9)
    monkeypatch.setattr(peaks, "_memory_probes", lambda _: [None])
    assert peaks.measure(clock, Format.FLOAT32).streaming_gbps == max(clock.swept_gbps, 1e-9)
