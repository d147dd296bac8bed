"""Through dpnp: element-wise operations and reductions, each compared with NumPy's."""

import dpnp
import numpy

SIZE: int = 10_007


def main() -> None:
    random = numpy.random.default_rng(1)
    x, y = (random.integers(-1000, 1000, SIZE) for _ in range(2))
    a, b = (dpnp.asarray(it, device="level_zero:gpu") for it in (x, y))
    numpy.testing.assert_array_equal(dpnp.asnumpy(a * b + a), x * y + x)
    assert int(dpnp.sum(a)) == x.sum()
    assert int(dpnp.max(b)) == y.max()

    z = random.random((100, 48))
    c = dpnp.asarray(z, device=a.device)
    numpy.testing.assert_allclose(dpnp.asnumpy(dpnp.sqrt(c)), numpy.sqrt(z), rtol=1e-14)
    numpy.testing.assert_allclose(dpnp.asnumpy(c.sum(axis=0)), z.sum(axis=0), rtol=1e-13)
    # This kernel pads the row by the largest sub-group that the device reports.
    numpy.testing.assert_array_equal(dpnp.asnumpy(c + c[0]), z + z[0])
    # And this one works in place, where the last sub-group takes another branch.
    numpy.testing.assert_allclose(dpnp.asnumpy(c.var(axis=0)), z.var(axis=0), rtol=1e-12)
    print(f"{a.sycl_device.name}: ok")


main()
