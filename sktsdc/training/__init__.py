"""The one training loop, with its batches, callbacks, seeds and devices."""
