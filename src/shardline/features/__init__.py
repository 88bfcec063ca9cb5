"""From the `features` section to a fitted plan: designing it, fitting it on Beam, storing it and running it."""
