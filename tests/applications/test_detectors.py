"""Object detectors with all their post-processing, each written from its paper at a small size."""

import math

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402

from support.torch_checks import assert_agrees, assert_compiles, randn, settled  # noqa: E402
from support.torch_detection import nms, roi_align  # noqa: E402

SIDE, CLASSES = 32, 3


def block(before, after, size=3, stride=1):
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.LeakyReLU(0.1, inplace=True))


def cells(size):
    """The column and the row of each."""
    return torch.stack(torch.meshgrid(torch.arange(size), torch.arange(size), indexing="xy"), -1)


def corners(centres, sizes):
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def nms_by_group(boxes, scores, groups, overlap):
    """Boxes of different groups are moved apart, so that they never suppress each other."""
    return nms(boxes + groups[:, None] * (4.0 * SIDE), scores, overlap)


class Yolo(nn.Module):
    """Redmon and Farhadi, 2018: residual blocks, and three anchors in each cell at two scales."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(block(3, 4, stride=2), block(4, 8, stride=2), block(8, 8, stride=2))
        self.residual, self.down = nn.Sequential(block(8, 4, 1), block(4, 8)), block(8, 16, stride=2)
        self.up = nn.Sequential(block(16, 4, 1), nn.Upsample(scale_factor=2))
        self.heads = nn.ModuleList(nn.Conv2d(width, 3 * (5 + CLASSES), 1) for width in (12, 16))
        self.register_buffer("anchors", torch.tensor([[[5.0, 7], [8, 15], [16, 11]], [[15, 30], [31, 22], [29, 29]]]))

    def forward(self, image, confidence):
        fine = self.stem(image)
        coarse, rows = self.down(fine := fine + self.residual(fine)), []
        for head, x, anchors in zip(self.heads, (torch.cat([fine, self.up(coarse)], 1), coarse), self.anchors):
            size = x.shape[-1]
            y = head(x).view(3, 5 + CLASSES, size, size).permute(0, 2, 3, 1).contiguous()
            y[..., :2] = (y[..., :2].sigmoid() + cells(size)) * (SIDE / size)
            y[..., 2:4] = y[..., 2:4].exp() * anchors[:, None, None]
            y[..., 4:].sigmoid_()
            rows.append(y.view(-1, 5 + CLASSES))
        y = torch.cat(rows)
        y = y[y[:, 4] > confidence]
        y[:, 5:] *= y[:, 4:5]
        boxes, (scores, labels) = corners(y[:, :2], y[:, 2:4]).clamp(0, SIDE), y[:, 5:].max(1)
        kept = nms_by_group(boxes, scores, labels, 0.45)[:20]
        return boxes[kept], scores[kept], labels[kept]


def moved(boxes, deltas):
    sizes = boxes[..., 2:] - boxes[..., :2]
    centres = boxes[..., :2] + sizes * (0.5 + deltas[..., :2])
    return corners(centres, sizes * deltas[..., 2:].clamp(max=math.log(4)).exp()).clamp(0, SIDE)


class MaskRcnn(nn.Module):
    """He, Gkioxari, Dollár and Girshick, 2017: a feature pyramid, proposals, and heads for boxes and for masks."""

    STRIDES = 4, 8

    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList(
            [nn.Sequential(block(3, 4, stride=2), block(4, 8, stride=2)), block(8, 12, stride=2)]
        )
        self.lateral = nn.ModuleList(nn.Conv2d(width, 6, 1) for width in (8, 12))
        self.smooth = nn.ModuleList(nn.Conv2d(6, 6, 3, padding=1) for _ in self.STRIDES)
        self.proposer = nn.Sequential(nn.Conv2d(6, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 3 * 5, 1))
        self.box_head = nn.Sequential(nn.Flatten(), nn.Linear(6 * 9, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU())
        self.classifier, self.regressor = nn.Linear(16, 1 + CLASSES), nn.Linear(16, 4 * CLASSES)
        self.mask_head = nn.Sequential(
            nn.Conv2d(6, 6, 3, padding=1),
            nn.ReLU(),
            nn.ConvTranspose2d(6, 6, 2, 2),
            nn.ReLU(),
            nn.Conv2d(6, CLASSES, 1),
        )

    def pyramid(self, image):
        fine = self.stages[0](image)
        top = self.lateral[1](self.stages[1](fine))
        return self.smooth[0](self.lateral[0](fine) + F.interpolate(top, scale_factor=2)), self.smooth[1](top)

    def proposals(self, maps):
        found = []
        for level, (x, stride) in enumerate(zip(maps, self.STRIDES)):
            y = self.proposer(x)[0].permute(1, 2, 0).reshape(-1, 5)
            sizes = torch.tensor([[0.7, 1.4], [1, 1], [1.4, 0.7]]) * 2 * stride
            anchors = corners((cells(x.shape[-1])[:, :, None] + 0.5) * stride, sizes).view(-1, 4)
            scores, best = y[:, 0].topk(16)
            found.append((moved(anchors[best], y[best, 1:] / 4), scores, torch.full((16,), level)))
        boxes, scores, levels = map(torch.cat, zip(*found))
        large = torch.where((boxes[:, 2:] - boxes[:, :2] >= 5).all(1))[0]
        return boxes[large][nms_by_group(boxes[large], scores[large], levels[large], 0.5)[:12]]

    def pooled(self, maps, boxes, size):
        """Each box is taken from the level that suits its area."""
        levels = ((boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt() / 6).log2().floor().clamp(0, 1)
        rois, result = F.pad(boxes, (1, 0)), boxes.new_zeros(boxes.shape[0], 6, size, size)
        for level, (x, stride) in enumerate(zip(maps, self.STRIDES)):
            (own,) = torch.where(levels == level)
            result[own] = roi_align(x, rois[own], 1 / stride, size, size, 2, True)
        return result

    def forward(self, image, confidence):
        proposals = self.proposals(maps := self.pyramid(image))
        hidden = self.box_head(self.pooled(maps, proposals, 3))
        scores = self.classifier(hidden).softmax(1)[:, 1:]
        boxes = moved(proposals[:, None], self.regressor(hidden).unflatten(1, (CLASSES, 4)) / 10)
        rows, labels = torch.where(scores > confidence)
        boxes, scores = boxes[rows, labels], scores[rows, labels]
        kept = nms_by_group(boxes, scores, labels, 0.3)[:8]
        masks = self.mask_head(self.pooled(maps, boxes[kept], 4)).sigmoid()
        return boxes[kept], scores[kept], labels[kept], masks[torch.arange(kept.shape[0]), labels[kept]], proposals


@pytest.mark.parametrize("check", [assert_agrees, pytest.param(assert_compiles, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("kind", "confidences"), [(Yolo, (0.5, 0.65, 1.0)), pytest.param(MaskRcnn, (0.2, 0.5, 1.0), marks=pytest.mark.slow)]
)
def test_a_detector_agrees_on_many_objects_on_few_and_on_none(kind, confidences, check):
    torch.manual_seed(0)
    model = settled(kind())
    for layer in model.modules():  # the default weights are so small that every score would nearly tie
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, 0.5)
    samples = [(randn(1, 3, SIDE, SIDE, seed=seed), torch.tensor(least)) for seed, least in enumerate(confidences)]
    many, few, none = (len(model(*sample)[0]) for sample in samples)
    assert many > few > none == 0
    check(model, *samples[0], others=samples[1:])


@pytest.mark.parametrize(("ratio", "aligned"), [(-1, False), (3, True)])
def test_roi_align_agrees_on_boxes_that_are_thin_or_reach_outside(ratio, aligned):
    rois = torch.tensor([[0, 1.0, 2, 9, 11], [1, -5, -4, 3, 3], [1, 8, 6, 17, 15], [0, 4, 4, 4.5, 4.2]])
    assert_agrees(lambda x, rois: roi_align(x, rois, 0.5, 2, 3, ratio, aligned), randn(2, 3, 6, 7), rois)
