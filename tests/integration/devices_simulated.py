"""benchmarks/devices.py on the simulated card. Each process that it starts imports this file, and so gets one too."""

import sys

import simulated_gpu

sys.modules.update(simulated_gpu.modules())
sys.modules["cupy"].cuda.runtime.getDeviceProperties = lambda index: {"name": b"Simulated card"}

if __name__ == "__main__":
    from devices import main

    main()
