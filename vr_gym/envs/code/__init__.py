"""`vr_gym/Code-v0`: fix an issue in a small repository."""

from vr_gym.envs.code.env import CodeEnv

__all__ = ["CodeEnv"]
