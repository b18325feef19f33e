"""The chains of a multinomial probit."""
