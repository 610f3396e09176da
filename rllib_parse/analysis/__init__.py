"""Tables, intervals and plots of saved runs."""
