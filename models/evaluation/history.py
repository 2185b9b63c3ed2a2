"""The record of a training run from which its curves are drawn."""

# An entry per epoch. Each has "loss"; an epoch that was validated also has "held_out_loss", and "held_out_accuracy"
# or "held_out_iou". Model files store these keys.
TrainingHistory = list[dict[str, float]]
