"""The network whose delay line is tuned by a Hurst criterion."""
