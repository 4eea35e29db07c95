"""Small tasks for a model, each judged by the files it leaves."""

from benchmarks.tasks import held_out, multi_step, tuning

GROUPS = {"tuning": tuning.TASKS, "held-out": held_out.TASKS, "multi-step": multi_step.TASKS}
