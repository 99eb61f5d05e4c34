"""Where a sliding window goes: the geometry that convolution and pooling share."""

from typing import NamedTuple

from scratchnet.backend.device import Shape, ceil_div


class Slide(NamedTuple):
    """A window's path along one axis."""

    size: int  # of the input
    taps: int  # values under the window
    stride: int
    dilation: int
    before: int  # padding in front of the input
    out: int  # positions that the window takes

    @classmethod
    def over(cls, size: int, taps: int, stride: int, dilation: int, padding: str) -> "Slide":
        span = (taps - 1) * dilation + 1
        if padding == "valid":
            return cls(size, taps, stride, dilation, 0, (size - span) // stride + 1)
        out = ceil_div(size, stride)
        return cls(size, taps, stride, dilation, max((out - 1) * stride + span - size, 0) // 2, out)

    @property
    def reach(self) -> int:
        """How much of the padded axis the windows cover."""
        return (self.out - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return max(self.reach, self.before + self.size)

    @property
    def is_separable(self) -> bool:
        """Whether the windows lie apart and need no padding, so that any run of them can be taken alone."""
        return self.stride >= self.taps and self.padded == self.size

    def part(self, outputs: slice) -> tuple[slice, "Slide"]:
        """The inputs that some positions read, and the path over just those."""
        part, start = self._replace(out=outputs.stop - outputs.start), outputs.start * self.stride - self.before
        first, last = max(start, 0), min(start + part.reach, self.size)
        return slice(first, last), part._replace(size=last - first, before=first - start)

    def tap(self, index: int) -> slice:
        """What tap `index` meets on the padded axis, at each position of the window."""
        start = index * self.dilation
        return slice(start, start + (self.out - 1) * self.stride + 1, self.stride)


class Window(NamedTuple):
    """A window's path over an image."""

    down: Slide
    across: Slide

    @classmethod
    def over(cls, image: Shape, taps: Shape, strides: Shape, padding: str, dilation: Shape = (1, 1)) -> "Window":
        down, across = (Slide.over(image[i], taps[i], strides[i], dilation[i], padding) for i in (0, 1))
        if min(down.out, across.out) < 1:
            raise ValueError(
                f"a {taps[0]}×{taps[1]} window does not fit its {image[0]}×{image[1]} input. "
                'Use padding="same", a smaller window or fewer layers that shrink the image.'
            )
        return cls(down, across)

    @property
    def size(self) -> tuple[int, int]:
        return self.down.size, self.across.size

    @property
    def out(self) -> tuple[int, int]:
        return self.down.out, self.across.out

    @property
    def tap_count(self) -> int:
        return self.down.taps * self.across.taps

    @property
    def padded(self) -> tuple[int, int]:
        return self.down.padded, self.across.padded

    @property
    def border(self) -> list[tuple[int, int]]:
        """The padding before and after each axis of (H, W, N, C)."""
        return [*((slide.before, slide.padded - slide.size - slide.before) for slide in self), (0, 0), (0, 0)]

    @property
    def interior(self) -> tuple[slice, ...]:
        """The input's place in the padded image."""
        return tuple(slice(slide.before, slide.before + slide.size) for slide in self)

    def taps(self) -> list[tuple[slice, slice]]:
        """For each tap, row by row, what it meets in the padded image."""
        return [(self.down.tap(i), self.across.tap(j)) for i in range(self.down.taps) for j in range(self.across.taps)]
