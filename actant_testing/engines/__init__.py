"""The engines that a test can run on."""
