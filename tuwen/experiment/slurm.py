"""Whether srun or Lightning launches the processes of a run in a SLURM job."""

import os

from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from tuwen.errors import require
from tuwen.hardware import started_tasks


def slurm_environment() -> ClusterEnvironment | None:
    """Lightning expects a process for each task that was reserved, even with no srun."""
    if not _is_in_job():
        return None
    if started_tasks() == 1 or "NODE_RANK" in os.environ:
        return LightningEnvironment()
    # Lightning refuses `--ntasks` alone. Its requeue would save in the middle of a step.
    per_node = started_tasks() // int(os.environ.get("SLURM_NNODES", 1))
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(per_node))
    return SLURMEnvironment(auto_requeue=False)


def require_a_task_for_each_device(devices: int, nodes: int) -> None:
    if not _is_in_job() or "NODE_RANK" in os.environ or started_tasks() == nodes == 1:
        return
    tasks, reserved = started_tasks(), int(os.environ.get("SLURM_NNODES", 1))
    require(
        (tasks, reserved) == (devices * nodes, nodes),
        f"SLURM started this command {tasks} times on {reserved} nodes, and the trainer asks for "
        f"{devices} devices on each of {nodes}. Start it with `srun --nodes={nodes} "
        f"--ntasks-per-node={devices}`, or change trainer.devices and trainer.num_nodes. Each task "
        "must see all of its node's GPUs: ask with --gpus-per-node, not --gpus-per-task.",
    )


def _is_in_job() -> bool:
    return "SLURM_JOB_ID" in os.environ and not TorchElasticEnvironment.detect()  # torchrun
