"""Problems traced from PyTorch have its values and gradients, keep their structure, and leave its state alone."""

import runpy
import subprocess
import sys
from fractions import Fraction

import pytest
from kit import ROOT

import certify
from certify.model.model import Model
from certify.problem.numbers import parse_number
from certify.pytorch import current_weights

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

_random = torch.Generator().manual_seed(0)
X, T, W = (torch.randn(shape, generator=_random) for shape in ((4, 2), (4, 3), (3, 2)))
d, b = torch.tensor([0.3, -0.2]), torch.tensor([0.1, 0.5, -0.4])
CLASSES, BITS = torch.tensor([2, 0, 1, 2]), (T > 0).float()


def logits():
    return F.linear(X + d, W, b)


def traced(loss, **options):
    return certify.from_torch(loss, min={"W": W, "b": b}, max={"d": d}, **options)


def accumulated():
    total = torch.zeros(())
    for row in logits():
        total += F.relu(row * 2, inplace=True).sum()
    return total


def assigned():
    out = torch.zeros(2)
    out[0] = b[0]
    return out @ d


ACTIVATIONS = [torch.tanh, torch.sigmoid, F.relu, F.leaky_relu, F.elu, F.gelu, F.silu, F.softplus, F.logsigmoid]
ACTIVATIONS += [F.selu, F.relu6, F.mish, F.hardswish, nn.GELU("tanh"), nn.Softplus(2), nn.Softmax(0), nn.LogSoftmax(1)]
LOSSES = [
    *(lambda f=f: (f(logits()) * T).mean() for f in ACTIVATIONS),
    *(lambda f=f: f(logits(), T) for f in (F.mse_loss, F.l1_loss, nn.HuberLoss(delta=0.5), nn.SmoothL1Loss(beta=0.5))),
    lambda: F.soft_margin_loss(logits(), 2 * BITS - 1, reduction="sum"),
    lambda: F.binary_cross_entropy(logits().sigmoid(), BITS, weight=T.abs()),
    lambda: F.binary_cross_entropy(logits().softmax(1), T.sigmoid()),
    lambda: F.binary_cross_entropy_with_logits(logits(), T.sigmoid()),
    lambda: F.binary_cross_entropy_with_logits(logits(), BITS, pos_weight=torch.tensor([1.0, 2, 3])),
    lambda: F.cross_entropy(logits(), CLASSES, weight=torch.tensor([1.0, 2, 3]), ignore_index=0),
    lambda: F.cross_entropy(logits(), CLASSES, label_smoothing=0.1),
    lambda: F.cross_entropy(logits(), T.softmax(1)),
    lambda: F.cross_entropy(logits()[0], CLASSES[0]),
    lambda: F.nll_loss(logits().tanh(), CLASSES),
    lambda: logits().gather(1, CLASSES[:, None]).square().sum() + logits()[CLASSES, CLASSES].sin().sum(),
    lambda: (logits()[1:, ::2].flip(0) * W).sum() + logits()[T > 0].square().mean() + W[-1, 0] * d[1],
    lambda: (W.reshape(2, 3) @ b) @ d + W.flatten()[1:4] @ b + (torch.cat([b, b]).view(3, 2) * W).sum(),
    lambda: (torch.cat([X + d, logits()[:, :1], X], 1) ** 2).mean(0) @ torch.arange(5.0),
    lambda: (torch.stack([b, W[:, 0]]).T * W * b[:, None]).sum() + torch.outer(b, d).sin().sum(),
    lambda: (logits() - logits().mean(1, keepdim=True)).norm(dim=1).sum() + W.norm(p=1) + logits().logsumexp(0)[1],
    lambda: torch.where(logits() > T, logits() ** 2, -logits()).sum() + torch.maximum(W, d).sum(),
    lambda: (b.expand(4, 3) * T).sum() / (1 + d @ d) - (2 - b).chunk(2)[0] @ -d,
    lambda: torch.einsum("ij,kj->ik", X + d, W).sin().sum() + torch.addcmul(b, b, b).sum(),
    accumulated,
]


@pytest.mark.parametrize("loss", LOSSES, ids=range(len(LOSSES)))
def test_the_value_is_that_of_pytorch(loss):
    # The gradients are compared inside from_torch.
    model = Model(traced(loss))
    point = [parse_number(v) for v in current_weights({"W": W, "b": b}, {"d": d})]
    assert float(model.value_at(model.whole, point)[0]) == pytest.approx(loss().item(), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("loss", "text"),
    [
        (lambda: W.norm() ** 2 - 0.1 * (d * d).sum(), "sumsq(W) - 0.1*sumsq(d)"),
        (lambda: b[:1].norm() ** 2 - d[:1].norm(), "b[0]^2 - abs(d[0])"),
        (lambda: (W.square().sum() + b.square().mean()).sqrt() ** 2, "sumsq(W) + mean(b^2)"),
        (lambda: (W.square().sum() - b.square().sum()).sqrt() ** 2, "sqrt(sumsq(W) - sumsq(b))^2"),
        (lambda: torch.log(1 + torch.exp(W @ d)).mean(), "mean(softplus(W @ d))"),
        (lambda: (b.clamp(min=0) - b * 2 + torch.log1p(torch.exp(-b.abs()))).mean(), "mean(softplus(b) - 2*b)"),
        (lambda: F.binary_cross_entropy(b.sigmoid(), BITS[0]), "mean(softplus(data1*b))"),
        (lambda: F.cross_entropy(W, torch.tensor([0, 1, 0])), "mean(logsumexp(W, axis=1) - sum(W*data1, axis=1))"),
        (lambda: b.softmax(0).log()[1], "(b - logsumexp(b))[1]"),
        (lambda: (b[:2] * b[:2].log()).sum(), "sum(xlogx(b[0:2]))"),
    ],
)
def test_structure_is_kept(loss, text):
    assert traced(loss).to_dict()["objective"] == text


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda: torch.lgamma(b).sum(), "`lgamma`: this operation is not supported"),
        (lambda: F.dropout(logits()).sum(), "is random"),
        (lambda: b @ torch.randn(3), "is random"),
        (lambda: b @ torch.randn(3, generator=_random), "is random"),
        (lambda: b.sum() if d[0] > 0 else -b.sum(), "Python value"),
        (lambda: b.sum() * d.tolist()[0], "Python value"),
        (lambda: b @ b.detach(), "`detach`"),
        (lambda: b[logits().argmax(1)].sum(), "`argmax`"),
        (lambda: b[b > 0].sum(), "indices depend on the variables"),
        (lambda: (b[:, None, None] * X).sum(), "3 axes"),
        (lambda: b.long().sum() + d.sum(), "torch.int64"),
        (lambda: F.linear(d, STRANGER).sum(), "neither min nor"),
        (lambda: b.sum() * next(CALLS), "autograd gives"),
        (lambda: X.sum(), "does not depend"),
        (lambda: HEAD @ d, "compute it inside the loss"),
        (lambda: F.batch_norm(logits(), T[0], T[1].abs(), training=True).sum(), "batch_norm`"),
        (assigned, "writes into"),
        (logits, "scalar tensor"),
    ],
)
def test_refusals_name_the_cause(loss, message):
    with pytest.raises(certify.InputError, match=message):
        traced(loss)


STRANGER, CALLS = nn.Parameter(torch.ones(1, 2)), iter(range(1, 100))
HEAD = b[:2]


def test_shared_memory_is_refused_but_parts_of_one_buffer_are_not():
    buffer = torch.tensor([[1.0, 2], [3, 4]])
    x, y, alias = buffer[:, 0], buffer[:, 1], buffer[0].detach()
    with pytest.raises(certify.InputError, match="shares its memory"):
        certify.from_torch(lambda: x @ y + x @ alias, min={"x": x}, max={"y": y})
    with pytest.raises(certify.InputError, match="shares its memory"):
        certify.from_torch(lambda: x @ d + alias @ d, min={"x": x, "tied": alias}, max={"d": d})
    assert certify.from_torch(lambda: x @ y, min={"x": x}, max={"y": y}).to_dict()["objective"] == "x @ y"


def test_no_grad_is_refused_even_where_it_changes_no_gradient_near_the_weights():
    def loss(uses_scale):
        with torch.no_grad():
            scale, mask = 1 + F.relu(b @ b - 100), b > 0
        return torch.where(mask, b, 0).sum() * (scale if uses_scale else 1) - d @ d

    def clipping():
        with torch.no_grad():
            b.clamp_(-100, 100)
        return b @ b - d @ d

    for refused in (lambda: loss(True), clipping):
        with pytest.raises(certify.InputError, match="no_grad"):
            traced(refused)
    assert "piecewise" in traced(lambda: loss(False)).to_dict()["objective"]


def test_a_tensor_on_both_sides_is_refused():
    with pytest.raises(certify.InputError, match="both min and max"):
        certify.from_torch(lambda: b @ b, min={"x": b}, max={"y": b})


def test_data_are_exact_and_shared_terms_are_named():
    tenth = torch.tensor([0.1, 0.1])
    problem = traced(lambda: ((W @ tenth).sin() + (W @ tenth).cos()).sum())
    assert problem.to_dict()["let"] == {"data1": [str(Fraction(13421773, 2**27))] * 2, "term1": "W @ data1"}


def test_modules_give_names_order_regions_and_starts():
    net, critic = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1)), nn.Sequential(nn.Linear(1, 1))
    net[2].bias.requires_grad_(False)
    region = {critic: (-1, 1), "2.weight[0, 1]": (0, 2), net[0].bias: (-3, 3)}
    problem = certify.from_torch(lambda: critic(net(X)).mean(), min=net, max=critic, region=region)
    assert problem.to_dict()["min"] == ["min_layer0_weight[2,2]", "min_layer0_bias[2]", "layer2_weight[1,2]"]
    assert [side.upper for side in problem.box] == [None] * 4 + [3, 3, None, 2, 1, 1]
    trained = [p for p in (*net.parameters(), *critic.parameters()) if p.requires_grad]
    assert current_weights(net, critic) == nn.utils.parameters_to_vector(trained).tolist()
    assert {side.lower for side in traced(lambda: logits().sum(), region=(-2, 2)).box} == {-2}


def test_the_users_state_is_untouched():
    net, calls = nn.Linear(2, 1), torch.zeros(())
    net.weight.grad = torch.ones(1, 2)
    before, random_state = net.weight.tolist(), torch.get_rng_state()

    def loss():
        calls.add_(1)
        return net(X + d).square().mean()

    certify.from_torch(loss, min=net, max={"d": d})
    with pytest.raises(certify.InputError, match="is random"):
        certify.from_torch(lambda: F.dropout(net(X + d)).sum(), min=net, max={"d": d})
    assert (net.weight.tolist(), net.weight.grad.tolist(), net.bias.grad, calls) == (before, [[1, 1]], None, 0)
    assert not d.requires_grad and torch.equal(torch.get_rng_state(), random_state)


def test_the_certificate_verifies_without_pytorch(tmp_path):
    result = certify.prove(traced(lambda: W.square().sum() + b @ b - d @ d), "rho <= -2")
    result.certificate.save(tmp_path / "proof.json")
    script = "import sys; sys.modules['torch'] = None; from certify.cli import run; sys.exit(run(sys.argv[1:]))"
    assert subprocess.run([sys.executable, "-c", script, "verify", tmp_path / "proof.json"], cwd=ROOT).returncode == 0


def test_the_example_trains_to_a_saddle_point():
    with torch.random.fork_rng():
        example = runpy.run_path(str(ROOT / "examples" / "from_pytorch.py"))
        assert example["main"]() < 1e-5
