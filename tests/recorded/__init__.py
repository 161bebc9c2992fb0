"""Other runtimes' answers, kept so that the tests need none of those runtimes."""
