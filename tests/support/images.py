"""Seeded TFLite networks on images large enough for Winograd, line buffers and threads to be chosen."""

import numpy as np

from support.tflite_models import SAME, VALID, Model, Tensor, constant, window_result

RELU = 1


class Network:
    """Each layer's real values have a spread of about one. `change` may edit a layer's integer weights in place."""

    def __init__(self, shape, seed=0, quantised=True):
        self.rng, self.model, self.quantised = np.random.default_rng(seed), Model(), quantised
        self.x = self._tensor(shape)

    def _tensor(self, shape):
        if not self.quantised:
            return Tensor(shape, "float32")
        return Tensor(shape, "int8", float(self.rng.uniform(0.015, 0.03)), int(self.rng.integers(-60, 30)))

    def _space(self, window, stride, dilation, padding):
        return [window_result(size, taps, stride, dilation, padding) for size, taps in zip(self.x.shape[1:3], window)]

    def conv(self, channels, window=(3, 3), stride=1, padding=SAME, relu=True, dilation=1, top=127, change=None):
        """Without `channels` it is depthwise."""
        depth, axis = self.x.shape[3], 0 if channels else 3
        weights, count = self.rng.integers(-top, top + 1, (channels or 1, *window, depth)), channels or depth
        if change:
            change(weights)
        terms = max(np.count_nonzero(weights) / count, 1)
        scales, bias = self.rng.uniform(1, 2, count) / (top * terms**0.5), self.rng.normal(0, 0.4, count)
        if self.quantised:
            bias = constant(np.rint(bias / scales / self.x.scale), "int32", scales * self.x.scale)
            operands = [constant(weights, "int8", scales, axis=axis), bias]
        else:
            real = np.moveaxis(np.moveaxis(weights, axis, -1) * scales, -1, axis)
            operands = [constant(real, "float32"), constant(bias, "float32")]
        options = {"padding": padding, "stride_w": stride, "stride_h": stride, "fused_activation_function": relu * RELU}
        options |= {"dilation_w_factor": dilation, "dilation_h_factor": dilation}
        options |= {} if channels else {"depth_multiplier": 1}
        y = self._tensor((self.x.shape[0], *self._space(window, stride, dilation, padding), count))
        self.x = self.model.add("CONV_2D" if channels else "DEPTHWISE_CONV_2D", [self.x, *operands], y, **options)
        return self

    def pool(self, kind, size, stride, padding=SAME):
        shape = (self.x.shape[0], *self._space((size, size), stride, 1, padding), self.x.shape[3])
        options = {"filter_width": size, "filter_height": size, "stride_w": stride, "stride_h": stride}
        y = Tensor(shape, self.x.type, self.x.scale, self.x.zero_point)
        self.x = self.model.add(f"{kind}_POOL_2D", [self.x], y, padding=padding, **options)
        return self

    def add(self, other, operator="ADD", relu=False):
        y = self._tensor(self.x.shape)
        self.x = self.model.add(operator, [other, self.x], y, fused_activation_function=relu * RELU)
        return self

    def reshape(self, shape):
        y = Tensor(shape, self.x.type, self.x.scale, self.x.zero_point)
        self.x = self.model.add("RESHAPE", [self.x, constant(list(shape))], y)
        return self

    def to_bytes(self):
        return self.model.to_bytes()


def random_network(seed, quantised=True):
    rng = np.random.default_rng([seed, 1])

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def thin(weights):
        weights[rng.random(weights.shape) < pick(0, 0, 0, 0.6, 0.9)] = 0
        if len(weights) > 1:
            weights[rng.random(len(weights)) < pick(0, 0, 0.5)] = 0
            weights[..., rng.random(weights.shape[3]) < pick(0, 0, 0.5)] = 0

    shape = (pick(1, 1, 1, 1, 2), pick(12, 16, 19, 24, 25), pick(7, 12, 16, 21), pick(1, 3, 8))
    net = Network(shape, seed, quantised).conv(pick(8, 12, 16))
    for _ in range(rng.integers(2, 5)):
        before, roomy = net.x, min(net.x.shape[1:3]) > 6
        geometry = {"stride": pick(1, 1, 1, 2), "padding": pick(SAME, SAME, VALID)} if roomy else {}
        match pick("conv", "conv", "separable", "residual", "residual", "pool"):
            case "conv":
                window = pick((3, 3), (3, 3), (1, 1), (3, 1), (1, 3), (2, 2), (5, 3))
                net.conv(pick(8, 10, 16, 24, 32), window, **geometry, top=pick(127, 127, 7, 1), change=thin)
            case "separable":
                net.conv(None, **geometry, dilation=pick(1, 1, 2) if geometry.get("stride") == 1 else 1)
                net.conv(pick(8, 16, 20), (1, 1), change=thin)
            case "residual":
                net.conv(pick(8, 16), pick((3, 3), (1, 1)), change=thin).conv(before.shape[3], relu=False, change=thin)
                net.add(before, pick("ADD", "ADD", "SUB"), pick(True, False))
            case _:
                net.pool(pick("MAX", "AVERAGE"), pick(2, 3), geometry.get("stride", 1), geometry.get("padding", SAME))
    return net.conv(pick(2, 4), (1, 1), stride=2).to_bytes()
