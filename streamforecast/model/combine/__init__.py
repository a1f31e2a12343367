"""From the experts' forecasts to one forecast with an interval."""
