"""`vr_gym/Email-v0`: work in a shop's support mailbox."""

from vr_gym.envs.email.env import EmailEnv

__all__ = ["EmailEnv"]
