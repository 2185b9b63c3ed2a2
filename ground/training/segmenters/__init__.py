"""Models that mark the pixels of one class: the U-Nets, SegNet and the pixel classifiers."""
