"""Reading the weights of a built-in PyTorch network."""

from torch import nn

from shardline.models.networks import layout
from shardline.models.networks.weights import Affine, LayerWeights
from shardline.training.model_spec import ModelSpec


def read_weights(model: nn.Module, spec: ModelSpec) -> LayerWeights:
    weights = LayerWeights()
    categories = iter(layout.categories(spec))
    for module in model.modules():
        arrays = {name: tensor.detach().numpy() for name, tensor in module.named_parameters(recurse=False)}
        if isinstance(module, nn.Embedding):
            weights.embeddings[next(categories).name] = arrays["weight"]
        elif isinstance(module, nn.Linear):
            weights.dense.append(Affine(arrays["weight"], arrays["bias"]))
        elif "bias" in arrays:
            weights.parallel.append(Affine(arrays["weight"].swapaxes(1, 2), arrays["bias"]))
        else:
            weights.scales += [array.ravel() for array in arrays.values()]
    return weights
