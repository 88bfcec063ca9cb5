"""Training steps for PyTorch models: a process per device, joined by DistributedDataParallel."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor, distributed, nn

from shardline.models.networks.torch_backend.network import TorchNetwork, values_of
from shardline.shards.blocks import Block
from shardline.shards.loading import Shards, extent_of
from shardline.shards.torch_data import batches_of
from shardline.spec.train import TrainSettings
from shardline.tasks.backends.torch import TorchOps
from shardline.tasks.base import task_of
from shardline.training.assignment import Assignment, Worker
from shardline.training.npz import Arrays
from shardline.training.settings import LoopSettings

_HALF_TYPES = {"mixed_float16": torch.float16, "mixed_bfloat16": torch.bfloat16}
# Keras's, so that a learning rate means the same in both frameworks.
_ADAM_EPSILON = 1e-7
_OLDEST_DRIVER_FOR_CUDA_12 = 525
_OLDEST_DRIVER_FOR_CUDA_13 = 580


class _Batch(NamedTuple):
    features: list[Tensor]
    labels: Tensor
    weights: Tensor
    groups: Tensor | None
    """None unless the label has groups."""


class TorchTrainer:
    """A `training.loop.Trainer`."""

    def __init__(
        self, assignment: Assignment, worker: Worker, shards: Shards, build: Callable[[], TorchNetwork]
    ) -> None:
        settings = assignment.settings
        precision = settings.part(LoopSettings).precision
        self._worker = worker
        self._seed = settings.seed
        self._half_type = _HALF_TYPES.get(precision)
        self._schema = shards.schema
        self._task = task_of(shards.schema.label)
        self._ops = TorchOps()
        train = extent_of(shards, "train")
        self._units_per_step = min(train.units_per_step(assignment.batch_size), train.units)
        self._weighting = assignment.weighting

        self._device = _set_up_device(worker)
        self._network = build()
        self._local = self._network.logits.to(self._device)
        self._joined = _joined_to_others(self._local, settings, worker) if worker.processes > 1 else self._local
        parameters = list(self._local.parameters())
        self._optimizer = torch.optim.Adam(parameters, assignment.learning_rate, eps=_ADAM_EPSILON, fused=True)
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=precision == "mixed_float16")
        self.parameters = sum(weights.numel() for weights in parameters)

    def learn(self, block: Block, epoch: int, learning_rate: float) -> float:
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._joined.train()
        # Seeded by the position, so that dropout goes on after a checkpoint as it would have without one.
        position = b"%d %d %d" % (epoch, block.step, self._worker.rank)
        torch.manual_seed(xxhash.xxh64_intdigest(position, self._seed))
        total = torch.zeros((), dtype=torch.float64, device=self._device)
        for batch in self._batches(block, "train"):
            loss = self._loss(self._joined, batch)
            self._optimizer.zero_grad()
            # DistributedDataParallel averages the gradients, and the processes' parts may differ in size.
            self._scaler.scale(loss * (self._worker.processes / self._units_per_step)).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()
            total += loss.detach()
        if self._worker.processes > 1:
            for buffer in self._local.buffers():  # Such as batch norm's, which the last step left apart.
                distributed.broadcast(buffer, 0)
        return total.item()

    def loss(self, block: Block) -> float:
        self._local.eval()
        with torch.no_grad():
            batches = self._batches(block, "validation")
            return sum(self._loss(self._local, batch).item() for batch in batches if len(batch.labels))

    def scores(self, block: Block) -> NDArray[np.float32]:
        self._local.eval()
        parts = []
        with torch.no_grad():
            for batch in self._batches(block, "validation"):
                if len(batch.labels):
                    scores = self._task.activate(self._ops, self._logits(self._local, batch))
                    is_ensemble = scores.ndim == 3
                    parts.append(scores.mean(1) if is_ensemble else scores)
        return torch.cat(parts).cpu().numpy()

    def total(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if self._worker.processes == 1:
            return values
        tensor = torch.tensor(values, device=self._device)
        distributed.all_reduce(tensor)
        return tensor.cpu().numpy()

    def weights(self) -> Arrays:
        return self._network.named_weights()

    def optimizer_state(self) -> Arrays:
        state: Arrays = {}
        for index, moments in self._optimizer.state_dict()["state"].items():
            state |= values_of({f"{index}.{name}": value for name, value in moments.items()})
        return state | {f"scaler.{name}": np.array(value) for name, value in self._scaler.state_dict().items()}

    def restore(self, weights: Arrays, optimizer_state: Arrays) -> None:
        self._network.restore(weights)
        moments: dict[int, dict[str, Tensor]] = {}
        scaler: dict[str, Any] = {}
        for path, values in optimizer_state.items():
            owner, _, name = path.partition(".")
            if owner == "scaler":
                scaler[name] = values.item()
            else:
                moments.setdefault(int(owner), {})[name] = torch.tensor(values)
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self._scaler.load_state_dict(scaler)

    def _batches(self, block: Block, split: str) -> Iterator[_Batch]:
        block_weights = torch.as_tensor(self._weighting.of(block.rows, self._schema, split), device=self._device)
        batch_weights = block_weights.split(np.diff(block.bounds).tolist())
        inputs = self._schema.inputs
        batches = batches_of(block, self._schema, self._device)
        for (features, labels), weights in zip(batches, batch_weights, strict=True):
            groups = features[self._schema.group] if self._schema.group and self._task.grouped_by else None
            yield _Batch([features[field.name] for field in inputs], labels, weights, groups)

    def _logits(self, module: nn.Module, batch: _Batch) -> Tensor:
        with torch.autocast(self._device.type, self._half_type, enabled=self._half_type is not None):
            logits: Tensor = module(*batch.features)
        return logits

    def _loss(self, module: nn.Module, batch: _Batch) -> Tensor:
        """Weighted, and summed over the rows. An ensemble's members learn apart, and are validated together."""
        _, labels, weights, groups = batch
        logits = self._logits(module, batch)
        is_ensemble = logits.ndim == 3
        if groups is not None:
            of_members = logits if is_ensemble else logits[:, None]
            return weights @ self._task.group_loss(self._ops, of_members, labels, groups).mean(1)
        if is_ensemble and module.training:
            members = logits.shape[1]
            logits = logits.flatten(0, 1)
            labels = labels.repeat_interleave(members, dim=0)
            weights = weights.repeat_interleave(members) / members
        elif is_ensemble:
            logits = self._task.pool(self._ops, logits)
        return weights @ self._task.loss(self._ops, logits, labels)


def _set_up_device(worker: Worker) -> torch.device:
    for_cuda_12 = str(torch.version.cuda).startswith("12.")
    driver = _OLDEST_DRIVER_FOR_CUDA_12 if for_cuda_12 else _OLDEST_DRIVER_FOR_CUDA_13
    # The count comes from the driver, also when that is too old for this build of CUDA.
    usable = torch.cuda.device_count() if worker.gpus and torch.cuda.is_available() else 0
    worker.check_gpus(usable, "PyTorch", "a CUDA build of torch", driver)
    torch.set_num_threads(worker.threads)
    if not worker.gpus:
        return torch.device("cpu")
    device = torch.device("cuda", worker.gpus[0])
    torch.cuda.set_device(device)
    return device


def _joined_to_others(module: nn.Module, settings: TrainSettings, worker: Worker) -> nn.Module:
    distributed.init_process_group(
        "nccl" if worker.gpus else "gloo",
        init_method=f"tcp://{worker.addresses[0]}",
        rank=worker.rank,
        world_size=worker.processes,
        timeout=timedelta(seconds=settings.start_timeout + settings.stall_timeout),
    )
    # Looking for weights that a step does not use takes time, and only a user's own model can have any.
    is_users_model = settings.module is not None
    return nn.parallel.DistributedDataParallel(module, list(worker.gpus) or None, find_unused_parameters=is_users_model)
