"""What the networks share: `linear`, `mlp`, `tabm` and `custom`. `family.py` is the way in.

Each framework has a back end, with the network as the exports see it, the steps that train it, and the layers that
the built-in networks have in common.
"""
