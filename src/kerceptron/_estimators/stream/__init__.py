"""What a fitted state keeps beside its network for a stream, and how it calls the stream loop."""
