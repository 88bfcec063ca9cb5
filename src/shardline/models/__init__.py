"""Model families. Each says what it takes, trains, predicts and gives its graphs."""
