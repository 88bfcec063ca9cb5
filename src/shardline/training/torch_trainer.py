"""Training steps for PyTorch models: a process per device, joined by DistributedDataParallel."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor, distributed, nn
from torch.nn import functional

from shardline.shards.loading import Block, Shards
from shardline.shards.torch_data import batches_of
from shardline.training.assignment import Assignment, Seat
from shardline.training.checkpoint import Arrays
from shardline.training.recipe import ModelSpec
from shardline.training.torch_model import TorchModel, tensors_of, values_of

_HALVES = {"mixed_float16": torch.float16, "mixed_bfloat16": torch.bfloat16}


class Trainer:
    def __init__(self, assignment: Assignment, seat: Seat, shards: Shards) -> None:
        settings = assignment.settings
        self._settings, self._seat, self._schema = settings, seat, shards.schema
        self._batch_size = min(assignment.batch_size, shards.rows["train"])
        self._weighting = assignment.weighting
        driver = 525 if str(torch.version.cuda).startswith("12.") else 580
        # The count comes from the driver, also when that is too old for this build of CUDA.
        usable = torch.cuda.device_count() if seat.gpus and torch.cuda.is_available() else 0
        seat.check_gpus(usable, "PyTorch", "a CUDA build of torch", driver)
        torch.set_num_threads(seat.threads)
        self._device = torch.device("cuda", seat.gpus[0]) if seat.gpus else torch.device("cpu")
        if seat.gpus:
            torch.cuda.set_device(self._device)

        self._network = TorchModel(assignment.recipe, ModelSpec.of(shards)).to(self._device)
        self._joined: nn.Module = self._network
        if seat.processes > 1:
            distributed.init_process_group(
                "nccl" if seat.gpus else "gloo",
                init_method=f"tcp://{seat.addresses[0]}",
                rank=seat.rank,
                world_size=seat.processes,
                timeout=timedelta(seconds=settings.start_timeout + settings.stall_timeout),
            )
            self._joined = nn.parallel.DistributedDataParallel(
                self._network, list(seat.gpus) or None, find_unused_parameters=bool(settings.module)
            )
        # Keras's epsilon, so that a learning rate means the same in both frameworks.
        rate = settings.first_learning_rate
        self._optimizer = torch.optim.Adam(self._network.parameters(), rate, eps=1e-7, fused=True)
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=settings.precision == "mixed_float16")
        self.parameters = sum(weights.numel() for weights in self._network.parameters())

    def learn(self, block: Block, epoch: int, learning_rate: float) -> float:
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._joined.train()
        # Seeded by the position, so that dropout goes on after a checkpoint as it would have without one.
        torch.manual_seed(
            xxhash.xxh64_intdigest(b"%d %d %d" % (epoch, block.step, self._seat.rank), self._settings.seed)
        )
        total = torch.zeros((), dtype=torch.float64, device=self._device)
        for batch in self._batches(block, "train"):
            loss = self._loss(self._joined, *batch)
            self._optimizer.zero_grad()
            # DistributedDataParallel averages the gradients, and the processes' parts may differ in size.
            self._scaler.scale(loss * (self._seat.processes / self._batch_size)).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()
            total += loss.detach()
        if self._seat.processes > 1:
            for buffer in self._network.buffers():  # Such as batch norm's, which the last step left apart.
                distributed.broadcast(buffer, 0)
        return total.item()

    def loss(self, block: Block) -> float:
        self._network.eval()
        with torch.no_grad():
            batches = self._batches(block, "validation")
            return sum(self._loss(self._network, *batch).item() for batch in batches if len(batch[1]))

    def total(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if self._seat.processes == 1:
            return values
        tensor = torch.tensor(values, device=self._device)
        distributed.all_reduce(tensor)
        return tensor.cpu().numpy()

    def weights(self) -> Arrays:
        return values_of(self._network.model.state_dict())

    def optimizer_state(self) -> Arrays:
        moments = self._optimizer.state_dict()["state"]
        state = values_of({f"{index}.{name}": value for index in moments for name, value in moments[index].items()})
        return state | {f"scaler.{name}": np.array(value) for name, value in self._scaler.state_dict().items()}

    def restore(self, weights: Arrays, optimizer_state: Arrays) -> None:
        self._network.model.load_state_dict(tensors_of(weights))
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

    def _batches(self, block: Block, split: str) -> Iterator[tuple[list[Tensor], Tensor, Tensor]]:
        weights = torch.as_tensor(self._weighting.of(block.rows, self._schema, split), device=self._device)
        parts, inputs = weights.split(np.diff(block.bounds).tolist()), self._schema.inputs
        for (features, labels), part in zip(batches_of(block, self._schema, self._device), parts, strict=True):
            yield [features[field.name] for field in inputs], labels, part

    def _loss(self, network: nn.Module, features: list[Tensor], labels: Tensor, weights: Tensor) -> Tensor:
        label, half = self._schema.label, _HALVES.get(self._settings.precision)
        with torch.autocast(self._device.type, half, enabled=half is not None):
            scores = network(*features)
        scores = scores if network.training else self._network.pooled(scores)
        if scores.ndim == 3:
            members = scores.shape[1]
            scores, labels = scores.flatten(0, 1), labels.repeat_interleave(members)
            weights = weights.repeat_interleave(members) / members
        if label.task == "regression":
            standardised = ((labels - label.mean) / label.std).float()
            return weights @ (scores[:, 0] - standardised).square()
        return weights @ functional.cross_entropy(scores, labels, reduction="none")
