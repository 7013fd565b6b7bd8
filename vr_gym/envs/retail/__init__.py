"""`vr_gym/Retail-v0`: support tickets for an online store."""

from vr_gym.envs.retail.env import RetailEnv

__all__ = ["RetailEnv"]
