"""Two artificial languages, which demonstrate and test the whole pipeline without any data."""
