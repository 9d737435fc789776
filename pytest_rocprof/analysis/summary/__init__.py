"""What a trace holds, and where its time went."""
