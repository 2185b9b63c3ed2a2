"""Binary segmentation of images of any size, for example of purple leaves. It does not import torch."""
