"""Run millipede for `probit.py`, in a Python of its own: IN.npz OUT.npz SECONDS SEED."""

import sys
import time

import numpy as np
import torch
from millipede import CountLikelihoodSampler

LOGIT_SCALE = 1.7  # with c = n, a standardised column's probit coefficient has unit variance
BURN_IN = 500


def main(source, result, seconds, seed):
    torch.set_num_threads(1)
    data = np.load(source)
    X, y = torch.from_numpy(data["X"]), torch.from_numpy(data["y"]).double()
    started, times, estimates, summed, weight = time.process_time(), [], [], 0.0, 0.0
    sampler = CountLikelihoodSampler(
        X,
        y,
        TC=torch.ones(len(y)).long(),
        S=4.0,
        tau=LOGIT_SCALE**-2,
        subset_size=512 if X.shape[1] > 2000 else None,
        verbose_constructor=False,
    )
    for burned, sample in sampler.mcmc_chain(T_burnin=BURN_IN, T=10**9, seed=int(seed)):
        if burned:
            summed, weight = summed + sample.weight * sample.pip, weight + sample.weight
            spent = time.process_time() - started
            if not times or spent > 1.05 * times[-1]:
                times.append(spent)
                estimates.append((summed / weight).numpy())
                if spent > float(seconds):
                    break
    np.savez(result, times=times, estimates=estimates)


if __name__ == "__main__":
    main(*sys.argv[1:])
