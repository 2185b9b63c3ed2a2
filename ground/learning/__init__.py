"""The `learn` command: from masks, class directories, Labelme files, time ranges or map polygons to a spray model."""
