"""What a client prints or saves: the progress bar, the status and the stats' JSON."""
