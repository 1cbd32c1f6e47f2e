"""What an engine would resolve, learnt with no GPU, weights or service."""

from launchlink.planning.job import CannotPlan, Job
from launchlink.planning.process import plan, plan_all

__all__ = ["CannotPlan", "Job", "plan", "plan_all"]
