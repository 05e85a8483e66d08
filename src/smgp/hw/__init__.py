"""The names under which the integration guide imports the HAL, the mapper and the executor."""
