"""Running a plan: from a model's tensors to its detections."""
