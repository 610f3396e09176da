# The best agent on generated grammars with no oracle. These settings were set by hand.
algo: hindsight
encoder: merit
temperature: 1.5
validations: 3
average_fraction: 0.3
