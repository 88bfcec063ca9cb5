"""The feature ops, one a module. `base` says what an op is, and `shared` holds what several have in common.

They are found through the entry points `shardline.ops`. Their modules import with no data library installed.
"""
