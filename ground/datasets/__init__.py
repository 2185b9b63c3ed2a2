"""Readers and splits for image classification, segmentation and leaf datasets."""
