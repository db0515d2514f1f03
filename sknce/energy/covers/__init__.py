"""Heavy-tailed fits to the data, which propose the draws of importance sampling."""
