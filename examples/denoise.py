"""The program that tools/demo profiles: it denoises made-up video frames with OpenCL.

It has a common fault. `fix_exposure` goes through each frame in plain Python, and the device has
nothing to do meanwhile. Run it with --fixed to have NumPy do that instead.
"""
import sys
import zlib
from typing import Any

import numpy
import pyopencl as cl  # type: ignore

SIDE, FRAMES, PASSES = 640, 20, 3
GAIN = 1.25

KERNELS = """
#define SIDE get_global_size(0)
#define HERE (get_global_id(1) * SIDE + get_global_id(0))

float near(global const uchar *image, int right, int down)
{
    int last = SIDE - 1;

    return image[clamp((int)get_global_id(1) + down, 0, last) * SIDE +
                 clamp((int)get_global_id(0) + right, 0, last)];
}

kernel void smooth(global const uchar *from, global uchar *to)
{
    float sum = 0, weights = 0;

    for (int down = -1; down <= 1; down++)
        for (int right = -1; right <= 1; right++) {
            float value = near(from, right, down), weight = 1 / (8 + fabs(value - from[HERE]));

            sum += weight * value;
            weights += weight;
        }
    to[HERE] = sum / weights;
}

kernel void sharpen(global const uchar *from, global uchar *to)
{
    float sum = 0;

    for (int down = -2; down <= 2; down++)
        for (int right = -2; right <= 2; right++)
            sum += near(from, right, down);
    to[HERE] = convert_uchar_sat(2 * from[HERE] - sum / 25);
}
"""


class Denoiser:
    def __init__(self) -> None:
        context = cl.create_some_context(interactive=False)
        program = cl.Program(context, KERNELS).build()
        self.queue = cl.CommandQueue(context)
        self.smooth_kernel, self.sharpen_kernel = program.smooth, program.sharpen
        self.front, self.back = (cl.Buffer(context, cl.mem_flags.READ_WRITE, SIDE * SIDE)
                                 for _ in range(2))

    def apply(self, kernel: Any) -> None:
        kernel.set_args(self.front, self.back)
        cl.enqueue_nd_range_kernel(self.queue, kernel, (SIDE, SIDE), None)
        self.front, self.back = self.back, self.front

    def remove_noise(self) -> None:
        for _ in range(PASSES):
            self.apply(self.smooth_kernel)

    def restore_edges(self) -> None:
        self.apply(self.sharpen_kernel)

    def denoise(self, pixels: bytes) -> bytearray:
        result = bytearray(len(pixels))
        cl.enqueue_copy(self.queue, self.front, pixels)
        self.remove_noise()
        self.restore_edges()
        cl.enqueue_copy(self.queue, result, self.front)
        return result


def make_frame() -> bytes:
    noise = numpy.random.default_rng(1).integers(0, 16, (SIDE, SIDE))
    return zlib.compress((noise + numpy.arange(SIDE) // 4).astype(numpy.uint8).tobytes())


def fix_exposure(pixels: bytes) -> bytes:
    if "--fixed" in sys.argv:
        values = numpy.frombuffer(pixels, numpy.uint8)
        return bytes((values * GAIN).clip(0, 255).astype(numpy.uint8).data)
    brighter = bytearray()
    for value in pixels:
        brighter.append(min(255, int(value * GAIN)))
    return bytes(brighter)


def load_frame(packed: bytes) -> bytes:
    return fix_exposure(zlib.decompress(packed))


def main() -> None:
    denoiser, packed = Denoiser(), make_frame()
    for _ in range(FRAMES):
        denoiser.denoise(load_frame(packed))
    print(f"denoised {FRAMES} frames on {denoiser.queue.device.name}")


if __name__ == "__main__":
    main()
