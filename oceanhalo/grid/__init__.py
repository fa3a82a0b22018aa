"""Pure geometry: axes, boxes, layouts and wall conditions."""
