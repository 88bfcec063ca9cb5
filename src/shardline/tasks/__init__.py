"""What is predicted. A task owns its label's encoding, its loss, outputs, metrics and baseline."""
