"""The spray classifiers, graders, segmenters and leaf classifiers: inference, fitting and their file format."""
