"""The second stage: forecasts from inputs and the calendar, stacked on the blend of the experts."""
