"""Other names for the HAL, the mapper and the executors, as programs written for a card import them."""
