"""The programs of `programs` for `torch.compile`. Each compiles one step, and leaves the loop to Python."""

import torch


@torch.compile
def black_scholes(price, strike, years, rate, volatility):
    growth, spread = years * -rate, torch.sqrt(years * (2 * volatility * volatility))
    middle, quarter = (torch.log(price / strike) - growth) / spread, spread * 0.25
    first, second = 0.5 + 0.5 * torch.erf(middle + quarter), 0.5 + 0.5 * torch.erf(middle - quarter)
    discounted = strike * torch.exp(growth)
    call = price * first - discounted * second
    return call, call - price + discounted


@torch.compile
def _sweep(u, v):
    v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def jacobi(u, v, steps):
    for _ in range(steps):
        _sweep(u, v)
        _sweep(v, u)
    return (u,)


@torch.compile
def softmax(x):
    e = torch.exp(x - x.amax(1, keepdim=True))
    return (e / e.sum(1, keepdim=True),)


@torch.compile
def _moved(x, centres):
    labels = ((x[:, None] - centres) ** 2).sum(2).argmin(1)
    members = (labels[:, None] == torch.arange(len(centres), device=x.device)).to(x.dtype)
    return (members.T @ x) / members.sum(0)[:, None]


def k_means(x, centres, steps):
    for _ in range(steps):
        centres = _moved(x, centres)
    return (centres,)


@torch.compile
def monte_carlo(z, drift, volatility):
    return (torch.clamp(torch.exp(drift + volatility * z) - 1, min=0).mean(),)


@torch.compile
def _descend(x, r, padded, squared):
    p = padded[1:-1, 1:-1]
    q = 4 * p - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]
    alpha = squared / torch.sum(p * q)
    x += alpha * p
    r -= alpha * q
    after = torch.sum(r * r)
    p[:] = r + after / squared * p
    return after


def conjugate_gradients(b, steps):
    r, padded = b[1:-1, 1:-1].clone(), b.clone()
    x, squared = torch.zeros_like(r), torch.sum(r * r)
    for _ in range(steps):
        if (squared := _descend(x, r, padded, squared)) < 1e-20:
            break
    return (x,)
