"""torchvision's `nms` and `roi_align`. Without that package they are registered here, under its schemas."""

import importlib.util
import math

import torch


def _nms(boxes, scores, threshold):
    areas, kept = (boxes[:, 2:] - boxes[:, :2]).prod(1), []
    for n in scores.argsort(descending=True, stable=True).tolist():
        shared = (boxes[kept, 2:].minimum(boxes[n, 2:]) - boxes[kept, :2].maximum(boxes[n, :2])).clamp(min=0).prod(1)
        if not (shared / (areas[kept] + areas[n] - shared) > threshold).any():
            kept.append(n)
    return torch.tensor(kept, dtype=torch.int64)


def _roi_align(x, rois, scale, height, width, ratio, aligned):
    """By `grid_sample`. A sample more than a pixel outside the map counts as zero."""
    found, extents = [x.new_zeros(0, x.shape[1], height, width)], torch.tensor(x.shape[:1:-1])
    for image, box in zip(rois[:, 0].long(), rois[:, 1:] * scale - 0.5 * aligned):
        sizes = (box[2:] - box[:2]).clamp(min=-math.inf if aligned else 1.0)
        counts = [ratio if ratio > 0 else max(math.ceil(size / bins), 1) for size, bins in zip(sizes, (width, height))]
        shares = [(torch.arange(bins * count) + 0.5) / (bins * count) for bins, count in zip((width, height), counts)]
        places = box[:2] + torch.stack(torch.meshgrid(*shares, indexing="xy"), -1) * sizes
        grid = (places / (extents - 1) * 2 - 1)[None]
        samples = torch.nn.functional.grid_sample(x[image][None], grid, padding_mode="border", align_corners=True)
        found.append(
            torch.nn.functional.avg_pool2d(samples * ((places >= -1) & (places <= extents)).all(-1), counts[::-1])
        )
    return torch.cat(found)


if importlib.util.find_spec("torchvision"):
    importlib.import_module("torchvision")
else:
    torch.library.custom_op(
        "torchvision::nms", _nms, mutates_args=(), schema="(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
    ).register_fake(lambda boxes, *_: boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64))
    torch.library.custom_op(
        "torchvision::roi_align",
        _roi_align,
        mutates_args=(),
        schema="(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width, "
        "int sampling_ratio, bool aligned) -> Tensor",
    ).register_fake(lambda x, rois, _, height, width, *__: x.new_empty(rois.shape[0], x.shape[1], height, width))

nms, roi_align = torch.ops.torchvision.nms, torch.ops.torchvision.roi_align
